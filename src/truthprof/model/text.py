"""Names come from the program, and may hold anything."""

import re

from truthprof.errors import TruthprofError


def printable(text: str) -> str:
    """With control characters and lone surrogates as escapes, so that it cannot steer a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def well_formed(text: str) -> str:
    """With lone surrogates as escapes, so that it can be written as UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def compiled(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise TruthprofError(f"{pattern!r} is not a regular expression: {error}") from None
