"""Starts the heap's probe in a process that is already running, through the debugger interface of CPython 3.14."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from truthprof import probe
from truthprof.errors import TruthprofError
from truthprof.probe import desk
from truthprof.target.debugger import Debugger
from truthprof.target.memory import SPAN, ProcessMemory, Unreadable
from truthprof.target.threadstates import RuntimeLost


class RemoteStart:
    def __init__(self, root: int, library: Path) -> None:
        """Refuses at once a process in which it cannot be done."""
        Debugger(root)
        if _is_served(root):
            raise TruthprofError(f"another truthprof is sampling the heap of process {root}; report on its recording")
        self._asked: dict[int, Debugger] = {}
        # The program may be another user's, who cannot read our installation.
        self._folder = Path(tempfile.mkdtemp(prefix="truthprof-", dir="/tmp"))
        package = self._folder / "truthprof/probe"
        shutil.copytree(Path(probe.__file__).parent, package, ignore=shutil.ignore_patterns("*-*", "__pycache__"))
        shutil.copy(library, package)
        # CPython does not tell a script where it is.
        self._script, source = self._folder / "start.py", package / "attached.py"
        self._script.write_text(f"exec(compile({source.read_text()!r}, {str(source)!r}, 'exec'))")
        for path in (self._folder, *self._folder.rglob("*")):
            path.chmod(0o755)
        if not self._is_visible_to(root):
            self.close()
            raise TruthprofError(f"process {root} has a /tmp of its own; run attach --heap inside its container")

    def request(self, pid: int) -> None:
        with contextlib.suppress(OSError, Unreadable, RuntimeLost, TruthprofError):
            if self._is_visible_to(pid):
                self._asked[pid] = Debugger(pid)
                self._asked[pid].request(os.fsencode(self._script))

    def withdraw(self, pid: int) -> None:
        """A thread that woke later would complain that the script has gone."""
        if debugger := self._asked.pop(pid, None):
            debugger.withdraw()

    def close(self) -> None:
        for pid in list(self._asked):
            self.withdraw(pid)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _is_visible_to(self, pid: int) -> bool:
        return Path(f"/proc/{pid}/root{self._script}").exists()


def _is_served(pid: int) -> bool:
    words = ProcessMemory(pid).gather(SPAN.pack(desk.ADDRESS, desk.RING_START), desk.RING_START).cast("I")
    return bool(words) and not words[desk.CLOSED] and Path(f"/proc/{words[desk.RECORDER]}").exists()
