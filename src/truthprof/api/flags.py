"""Reads the options of `truthprof run` from a line of text, for pytest and the notebook."""

import argparse
import shlex
from typing import Any, NoReturn

from truthprof.errors import TruthprofError
from truthprof.formats.units import parse_bytes

_SWITCHES = ("--native", "--counters", "--heap", "--locks", "--tables", "--calls", "--callers")
_USAGE = (
    "[-o FILE] [--rate HZ] [--heap-mean SIZE] [--args FUNCTION] [--trace FUNCTION] [--capture MODE] [--priority MODE] "
    + " ".join(f"[{flag}]" for flag in _SWITCHES)
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TruthprofError(f"{message}; usage: {self.prog} {_USAGE}")


def arguments_from(line: str, name: str) -> dict[str, Any]:
    """The arguments of `truthprof.profile` that the line gives. An error shows the usage under `name`."""
    parser = _Parser(name, add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    parser.add_argument("-o", "--output", dest="path")
    parser.add_argument("--rate", type=float)
    for flag in _SWITCHES:
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--heap-mean", type=size)
    for flag in ("--args", "--trace"):
        parser.add_argument(flag, action="append")
    for flag in ("--capture", "--priority"):
        parser.add_argument(flag)
    try:
        return vars(parser.parse_args(shlex.split(line)))
    except ValueError as error:
        parser.error(str(error))


def size(text: str) -> int:
    if not (amount := parse_bytes(text)):
        raise ValueError
    return round(amount)
