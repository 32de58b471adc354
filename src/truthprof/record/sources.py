"""Reads source lines as the profiled process sees them, which may be in another mount namespace."""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from truthprof.formats.python_source import SourceFile, read_source
from truthprof.target.procfs import read_stat, seconds_since_boot

_LONGEST_LINE = 400
_CLOCK_MARGIN = 1.0
_O_PATH = 0o10000000  # Some builds of Python lack the name.


class _View(NamedTuple):
    root: int
    cwd: Path
    #: A file that changed after this may no longer be what the process runs.
    trusted_until: float


class Sources:
    def __init__(self) -> None:
        self._views: dict[int, _View] = {}

    def add_process(self, pid: int, ran_before: bool) -> None:
        """Holds on to its root folder, since the process may end before its samples are written."""
        with contextlib.suppress(OSError):
            boot = time.time() - seconds_since_boot()
            trusted_until = boot + read_stat(pid).started + _CLOCK_MARGIN if ran_before else float("inf")
            cwd = Path(f"/proc/{pid}/cwd").readlink()
            self._views[pid] = _View(os.open(f"/proc/{pid}/root", _O_PATH), cwd, trusted_until)

    def remove_process(self, pid: int) -> None:
        if view := self._views.pop(pid, None):
            os.close(view.root)

    def root(self, pid: int) -> str:
        """Where the process's own `/` can be reached."""
        return f"/proc/self/fd/{self._views[pid].root}" if pid in self._views else ""

    def line(self, pid: int, file: str, number: int) -> str:
        """Empty if it cannot be had."""
        source = self.read(pid, file)
        return source.lines[number - 1][:_LONGEST_LINE] if source and 0 < number <= len(source.lines) else ""

    def read(self, pid: int, file: str) -> SourceFile | None:
        with contextlib.suppress(KeyError):
            # A probe may tell of a process that is gone before it is found. It most likely saw what we see.
            view = self._views.get(pid) or self._views[os.getpid()]
            path = Path(f"/proc/self/fd/{view.root}/{view.cwd / file}")
            return read_source(path, view.trusted_until)
        return None
