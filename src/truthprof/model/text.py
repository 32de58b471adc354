"""Names come from the program, and may hold anything."""


def printable(text: str) -> str:
    """With control characters and lone surrogates as escapes, so that it cannot steer a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def well_formed(text: str) -> str:
    """With lone surrogates as escapes, so that it can be written as UTF-8."""
    return text.encode(errors="backslashreplace").decode()
