"""Whose code a file is, judged by its path alone, so that it works for any recording on any machine."""

import functools
import re
from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from truthprof.model.profile import Frame

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")
_STANDARD = re.compile(r".*/lib(?:64)?/python3\.?\d+t?(?:\.zip)?/")
_NATIVE = re.compile(r"\.so(?:\.\d+)*$|/python[\d.]*t?$|^\[.*\]$|^~$")
_OURS = re.compile(r"/truthprof/api/\w+\.py$")
_LAUNCHER = re.compile(r"/bin/[^/.]+$")
_LONGEST_LAUNCHER = 40


class Origin(IntEnum):
    #: The standard library, generated or native code, an installer's launch script, or no code at all.
    RUNTIME = 0
    LIBRARY = 1
    OWN = 2


@functools.lru_cache(maxsize=1 << 16)
def origin_of(file: str, source: str = "") -> Origin:
    if _OURS.search(file):
        return Origin.RUNTIME
    if _INSTALLED.match(file):
        return Origin.LIBRARY
    if _NATIVE.search(file):
        return Origin.RUNTIME
    is_launcher = _LAUNCHER.search(file) and source.lstrip().startswith(("sys.exit(", "from "))
    generated = file.startswith("<") and file not in ("<string>", "<stdin>")
    return Origin.RUNTIME if not file or generated or is_launcher or _STANDARD.match(file) else Origin.OWN


def origin_of_frame(frame: "Frame") -> Origin:
    """Where there is no source text, a launch script is known by its place and by being a few lines of top level."""
    is_stub = not frame.source and frame.function == "<module>" and frame.line <= _LONGEST_LAUNCHER
    return Origin.RUNTIME if is_stub and _LAUNCHER.search(frame.file) else origin_of(frame.file, frame.source)


def import_path(file: str) -> str:
    """The part of a library's path that names its module; any other path whole."""
    prefix = _INSTALLED.match(file) or _STANDARD.match(file)
    return file[prefix.end() :] if prefix else file
