"""Starts probes in a process that is already running, through the debugger interface of CPython 3.14."""

import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

from truthprof import probe
from truthprof.errors import TruthprofError
from truthprof.probe import desk
from truthprof.record.probing import Attendant, Plans
from truthprof.target.debugger import Debugger
from truthprof.target.memory import SPAN, ProcessMemory, Unreadable
from truthprof.target.procfs import read_proc
from truthprof.target.threadstates import RuntimeLost

#: A process is asked again after so many seconds, or after this share of the time for which it has not answered.
_SOONEST_AGAIN, _PATIENCE = 0.005, 0.1


class Visit(Attendant):
    def __init__(self, root: int, plans: Plans, flag: str) -> None:
        """Refuses at once a process in which it cannot be done, in the name of the option `flag`."""
        Debugger(root, flag)
        if "heap" in plans and _is_served(root):
            raise TruthprofError(f"another truthprof is sampling the heap of process {root}; report on its recording")
        if plans.keys() - {"heap"} and b"\0TRUTHPROF_PROBE=" in b"\0" + read_proc(f"{root}/environ"):
            raise TruthprofError(f"another truthprof has a probe in process {root} already; report on its recording")
        self._asked: dict[int, Debugger] = {}
        #: Those that have not answered: since when, and when to ask again.
        self._awaited: dict[int, tuple[float, float]] = {}
        # The program may be another user's, who cannot read our installation.
        self._folder = Path(tempfile.mkdtemp(prefix="truthprof-", dir="/tmp"))
        package = self._folder / "truthprof/probe"
        shutil.copytree(Path(probe.__file__).parent, package, ignore=shutil.ignore_patterns("*-*", "__pycache__"))
        if "heap" in plans:
            plans = {**plans, "heap": {"library": str(shutil.copy(plans["heap"]["library"], package))}}
        for ledgers in [plan["folder"] for plan in plans.values() if "folder" in plan]:
            with contextlib.suppress(PermissionError):  # The report then names the process as missing.
                os.chown(ledgers, Path(f"/proc/{root}").stat().st_uid, -1)
        # CPython does not tell a script where it is.
        self._script, source = self._folder / "start.py", package / "attached.py"
        self._arrivals = self._folder / "arrivals"
        names = {"ORDER": {"plans": plans, "lease": str(self._script)}, "ARRIVALS": str(self._arrivals)}
        self._script.write_text(f"exec(compile({source.read_text()!r}, {str(source)!r}, 'exec'), {names!a})")
        for path in (self._folder, *self._folder.rglob("*")):
            path.chmod(0o755)
        self._arrivals.mkdir()
        self._arrivals.chmod(0o1733)
        self._lease = self._script.open("ab")
        os.lockf(self._lease.fileno(), os.F_LOCK, 0)
        if not self._is_visible_to(root):
            self.close()
            raise TruthprofError(f"process {root} has a /tmp of its own; run attach {flag} inside its container")

    def watch(self, pid: int) -> None:
        self._awaited[pid] = time.monotonic(), 0
        self.ask_again()

    def ask_again(self) -> None:
        """A process that is starting, or is in the middle of an import, cannot take the probes yet."""
        now = time.monotonic()
        for pid, (since, due) in list(self._awaited.items()):
            if now < due:
                continue
            if (self._arrivals / str(pid)).exists():
                del self._awaited[pid]
                continue
            self._awaited[pid] = since, now + max(_SOONEST_AGAIN, _PATIENCE * (now - since))
            self._withdraw(pid)
            with contextlib.suppress(OSError, Unreadable, RuntimeLost, TruthprofError):
                if self._is_visible_to(pid):
                    self._asked[pid] = Debugger(pid)
                    self._asked[pid].request(os.fsencode(self._script))

    def forget(self, pid: int) -> None:
        self._awaited.pop(pid, None)
        self._withdraw(pid)

    def _withdraw(self, pid: int) -> None:
        """A thread that woke later would complain that the script has gone."""
        if debugger := self._asked.pop(pid, None):
            debugger.withdraw()

    def close(self) -> None:
        for pid in list(self._asked):
            self.forget(pid)
        self._lease.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _is_visible_to(self, pid: int) -> bool:
        return Path(f"/proc/{pid}/root{self._script}").exists()


def _is_served(pid: int) -> bool:
    words = ProcessMemory(pid).gather(SPAN.pack(desk.ADDRESS, desk.RING_START), desk.RING_START).cast("I")
    return bool(words) and not words[desk.CLOSED] and Path(f"/proc/{words[desk.RECORDER]}").exists()
