"""What the user asks of `truthprof causal`. It loads no numpy, whose threads would take the program's signals."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.probe.places import named, places_in, split_name


class Request(NamedTuple):
    command: Sequence[str]
    title: str
    targets: Sequence[str]
    progress: str | None
    may_repeat: bool
    #: Seconds after which no experiment goes on.
    duration: float | None


def resolved(option: str, name: str) -> str:
    """FILE:LINE with the file's real path, if that is plain from here. Anything else is for the probe to find."""
    file, line = split_name(name)
    if not name.strip() or (not line and not name.replace("/", ".").replace(":", ".").strip(".")[:1].isidentifier()):
        raise TruthprofError(f"{option} {name!r} is neither a FUNCTION nor FILE:LINE", 2)
    if not line or not (Path(file).is_file() or Path(file).is_absolute()):
        return name
    if not Path(file).is_file():
        raise TruthprofError(f"{option} {name}: there is no such file", 2)
    # A file that this Python cannot parse may be for a later one.
    if (places := places_in(file)) and not named(name, places):
        raise TruthprofError(f"{option} {name}: no statement or function is on that line", 2)
    return f"{os.path.realpath(file)}:{line}"
