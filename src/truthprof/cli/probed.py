"""What the commands that count or trace calls ask of a program."""

import re
from collections.abc import Sequence

from truthprof.errors import TruthprofError
from truthprof.record.titles import is_python

_SHUTS_OUT = re.compile(r"-[^-cmXW]*([IES])")
_ENDS_THE_FLAGS = re.compile(r"[^-]|-$|--$|-[^-XW]*[cm]")


def require_probe(command: Sequence[str]) -> None:
    arguments = iter(command[1:] if is_python(command) else ())
    for argument in arguments:
        if found := _SHUTS_OUT.match(argument):
            raise TruthprofError(f"calls cannot be counted or traced under python -{found[1]}, which ignores the probe")
        if _ENDS_THE_FLAGS.match(argument):
            return
        if argument in ("-X", "-W"):
            next(arguments, None)
