"""The options that look inside a program, and what they ask of it."""

import re
from collections.abc import Sequence

import click

from truthprof.cli.shared import Command, heap_options
from truthprof.errors import TruthprofError
from truthprof.record.titles import is_python

_SHUTS_OUT = re.compile(r"-[^-cmXW]*([IES])")
_ENDS_THE_FLAGS = re.compile(r"[^-]|-$|--$|-[^-XW]*[cm]")


def probe_options(command: Command) -> Command:
    flags = {
        "--locks": "Also find who holds a lock after a bare acquire(), by instrumenting.",
        "--tables": "Also sample the dicts and sets that are alive: size, waste, collisions.",
        "--calls": "Count every function's calls, exactly, instead of timing them.",
        "--callers": "As --calls, and by caller too.",
    }
    tracing = "Also time each of its calls, exactly. May be repeated."
    command = click.option("--trace", multiple=True, metavar="FUNCTION", help=tracing)(command)
    for flag, text in reversed(flags.items()):
        command = click.option(flag, is_flag=True, help=text)(command)
    return heap_options(command)


def require_probe(command: Sequence[str]) -> None:
    arguments = iter(command[1:] if is_python(command) else ())
    for argument in arguments:
        if found := _SHUTS_OUT.match(argument):
            raise TruthprofError(f"calls cannot be counted or traced under python -{found[1]}, which ignores the probe")
        if _ENDS_THE_FLAGS.match(argument):
            return
        if argument in ("-X", "-W"):
            next(arguments, None)
