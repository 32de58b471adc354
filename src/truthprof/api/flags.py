"""Reads the options of `truthprof run` from a line of text, for pytest and the notebook."""

import argparse
import shlex
from typing import Any, NoReturn

from truthprof.errors import TruthprofError
from truthprof.formats.units import parse_size

_SWITCHES = ("--native", "--counters", "--heap", "--locks", "--tables", "--calls", "--callers")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TruthprofError(f"{message}; {' '.join(self.format_usage().split())}")


def arguments_from(line: str, name: str) -> dict[str, Any]:
    """The arguments of `truthprof.profile` that the line gives. An error shows the usage under `name`."""
    parser = _Parser(name.replace("%", "%%"), add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    parser.add_argument("-o", "--output", dest="path", metavar="FILE")
    parser.add_argument("--rate", type=float, metavar="HZ")
    for flag in _SWITCHES:
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--heap-mean", type=size, metavar="SIZE")
    for flag in ("--args", "--trace"):
        parser.add_argument(flag, action="append", metavar="FUNCTION")
    for flag in ("--capture", "--priority"):
        parser.add_argument(flag, metavar="MODE")
    try:
        return vars(parser.parse_args(shlex.split(line)))
    except ValueError as error:
        parser.error(str(error))


def size(text: str) -> int:
    amount, unit = parse_size(text + "b" * text.isdecimal()) or (0, "")
    if unit != "bytes":
        raise ValueError
    return round(amount)
