"""Holds a thread still with a ptrace stop, for where preemption cannot work.

A stop can cut a large read or write short, so this is never chosen for the user.
"""

import contextlib
import ctypes
import errno
import os
import signal
import time
from collections.abc import Iterator

from truthprof.errors import TruthprofError
from truthprof.model.vocabulary import State
from truthprof.record.capture import ATTEMPTS, NUDGE_SECONDS, NUDGES, Read, Sighting, sighting_from
from truthprof.record.kernel import checked, libc
from truthprof.target.procfs import read_stat, read_status
from truthprof.target.task import Task

_PEEKUSER, _POKEUSER, _DETACH, _SEIZE, _INTERRUPT = 3, 6, 17, 0x4206, 0x4207
_ANY_THREAD = 0x40000000  # __WALL
_POLL_SECONDS = 0.001
# Places in x86-64's user_regs_struct, and its close and connect, which must not be repeated.
_RAX, _ORIG_RAX, _UNREPEATABLE = 80, 120, (3, 42)
_ERESTARTNOHAND = 514

_ptrace = libc.ptrace
_ptrace.argtypes, _ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


class Stopping:
    """Only runnable threads are stopped, and only for one sample, so a kill of the sampler frees them."""

    cpu = -1
    tells_queued = False

    def __init__(self) -> None:
        self.arrived = self.detained = 0
        self._can_restart_calls = os.uname().machine == "x86_64"

    def took_over(self, schedstat: bytes, last: Sighting, leeway: int) -> None:
        """Waking stops no thread."""

    def observe(self, task: Task, schedstat: bytes, last: Sighting | None, read: Read, follow: bool) -> Sighting | int:
        nudges = stopped_for = 0
        for _ in range(ATTEMPTS):
            if not task.placement()[0]:
                read(self.arrived)
                # The CPU time alone, and the state again, are all that a kernel without schedstat offers.
                before, schedstat = schedstat, task.schedstat()
                if before.split()[0] == schedstat.split()[0] and not task.placement()[0]:
                    return sighting_from(schedstat, State.WAITING, -1, self.arrived)
                continue
            asked_at = time.monotonic_ns()
            with self._stopped(task.tid):
                held_at = time.monotonic_ns()
                whole = read(held_at)
                seen = sighting_from(task.schedstat(), State.RUNNING, -1, held_at)
            seen.stopped_for = stopped_for = stopped_for + time.monotonic_ns() - held_at
            self.detained += time.monotonic_ns() - asked_at
            if whole or nudges == NUDGES:
                return seen
            nudges += 1
            time.sleep(NUDGE_SECONDS * nudges)
        return sighting_from(schedstat, State.RUNNING, -1, self.arrived, still=False)

    @contextlib.contextmanager
    def _stopped(self, tid: int) -> Iterator[None]:
        # Were Ctrl-Z to stop us now, the thread would stay in our stop. SIGCHLD tells us that it has begun.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP, signal.SIGCHLD])
        try:
            _seize(tid)
            pending_signal = _wait_for_stop(tid)
            try:
                yield
            finally:
                if self._can_restart_calls and not pending_signal:
                    _restart_interrupted_call(tid)
                if _ptrace(_DETACH, tid, 0, pending_signal) < 0:  # It has been killed meanwhile.
                    _wait_for_stop(tid)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _seize(tid: int) -> None:
    try:
        checked(_ptrace(_SEIZE, tid, 0, 0))
    except PermissionError:
        status = read_status(tid)
        if status["State"][0] in "ZX":
            raise ProcessLookupError from None
        if (tracer := status["TracerPid"][0]) != "0":
            raise TruthprofError(f"process {tracer} is tracing it; detach that, or drop --capture stop") from None
        raise
    _ptrace(_INTERRUPT, tid, 0, 0)


def _wait_for_stop(tid: int) -> int:
    """The signal that the thread was about to receive, which it must get on release; 0 if there is none."""
    # Without WNOWAIT we would take the program's exit status; without WNOHANG we could wait on its threads.
    flags = os.WEXITED | os.WSTOPPED | os.WNOHANG | _ANY_THREAD
    while not (event := os.waitid(os.P_PID, tid, flags | os.WNOWAIT)):
        if read_stat(tid).zombie:
            break
        signal.sigtimedwait([signal.SIGCHLD], _POLL_SECONDS)
    if event and event.si_code in (os.CLD_TRAPPED, os.CLD_STOPPED):
        return 0 if event.si_status >> 8 else event.si_status
    status = read_status(tid)
    if status["Tgid"] != [str(tid)] or status["PPid"] != [str(os.getpid())]:
        os.waitid(os.P_PID, tid, flags)  # This hands the ended thread back to its real parent.
    raise ProcessLookupError


def _restart_interrupted_call(tid: int) -> None:
    """A call such as epoll_wait fails with EINTR after a stop. Have it start again unless a handler runs."""
    call = _ptrace(_PEEKUSER, tid, _ORIG_RAX, 0)
    if call >= 0 and call not in _UNREPEATABLE and _ptrace(_PEEKUSER, tid, _RAX, 0) == -errno.EINTR:
        _ptrace(_POKEUSER, tid, _RAX, -_ERESTARTNOHAND)
