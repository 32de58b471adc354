"""The few system calls that the standard library lacks."""

import contextlib
import ctypes
import os
import resource

libc = ctypes.PyDLL(None, use_errno=True)

_PR_SET_NAME, _PR_SET_TIMERSLACK, _PR_SET_CHILD_SUBREAPER = 15, 29, 36
_MOST_FILES = 1 << 20
#: How the names of our own helper processes begin. No recording follows them.
OUR_NAME = b"tprof-"


def checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def name_this_process(name: bytes) -> None:
    libc.prctl(_PR_SET_NAME, name, 0, 0, 0)


def remove_timer_slack() -> None:
    libc.prctl(_PR_SET_TIMERSLACK, 1, 0, 0, 0)


def adopt_orphans() -> None:
    """Keep descendants in our tree when their parents end, so that they are found and Yama lets us read them."""
    checked(libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def keep_off_cpu(cpu: int, cpus: set[int]) -> None:
    """Run on the others of `cpus`, if there are any."""
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, cpus - {cpu} or cpus)


def allow_many_files() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _MOST_FILES), hard))
