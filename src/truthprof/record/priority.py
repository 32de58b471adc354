"""Asks the scheduler to run the sampler the moment that it wakes."""

import contextlib
import os
import struct

from truthprof.record.kernel import libc, remove_timer_slack
from truthprof.record.options import Priority

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SCHED_ATTR = struct.Struct("IIQiIQQQ")
_SHORTEST_SLICE = 100_000
MACHINES = tuple(_SCHED_SETATTR)


def become_punctual(most: Priority) -> None:
    """Children would inherit this, so call it only once the target has started."""
    remove_timer_slack()
    if most == "real-time":
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
            return
    if most != "normal":
        # From Linux 6.12 on, a task with a shorter slice preempts when it wakes. Earlier kernels ignore it.
        nice = os.getpriority(os.PRIO_PROCESS, 0)
        attributes = _SCHED_ATTR.pack(_SCHED_ATTR.size, os.SCHED_OTHER, 0, nice, 0, _SHORTEST_SLICE, 0, 0)
        libc.syscall(_SCHED_SETATTR[os.uname().machine], 0, attributes, 0)


def become_ordinary() -> None:
    """Like the main thread. At real-time priority, long work would keep the program and the sampler off a CPU."""
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.sched_getscheduler(os.getpid()), os.sched_getparam(os.getpid()))
