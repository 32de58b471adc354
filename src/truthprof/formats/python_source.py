"""Reads a Python source file, with the checksum by which a recording knows it again."""

import contextlib
import functools
import importlib.util
import math
import stat
import zlib
from pathlib import Path
from typing import NamedTuple

_LARGEST_FILE = 4 << 20


class SourceFile(NamedTuple):
    lines: list[str]
    checksum: int


def read_source(path: Path, older_than: float = math.inf) -> SourceFile | None:
    with contextlib.suppress(OSError, ValueError, SyntaxError, LookupError):
        facts = path.stat()
        if stat.S_ISREG(facts.st_mode) and facts.st_size <= _LARGEST_FILE and facts.st_mtime < older_than:
            return _read(path, facts.st_ino, facts.st_mtime_ns)
    return None


@functools.lru_cache(maxsize=16)
def _read(path: Path, *_version: int) -> SourceFile:
    data = path.read_bytes()
    return SourceFile(importlib.util.decode_source(data).split("\n"), zlib.crc32(data))
