"""The sampler's alarm clock."""

import os
import struct
import time
from typing import Protocol

from truthprof.record.kernel import checked, libc

ALARMS = 64
_ABSOLUTE = 1
_one_shot = struct.Struct("16xqq").pack
_timerfd_settime = libc.timerfd_settime


class Timers(Protocol):
    """Alarms, numbered from 0, on a clock of nanoseconds."""

    def now(self) -> int: ...

    def arm(self, alarm: int, instant: int) -> None: ...

    def wait(self, alarm: int) -> int:
        """Returns the time of waking."""


class KernelTimers:
    now = staticmethod(time.monotonic_ns)

    def __init__(self) -> None:
        self._alarms = [checked(libc.timerfd_create(time.CLOCK_MONOTONIC, os.O_CLOEXEC)) for _ in range(ALARMS)]

    def arm(self, alarm: int, instant: int) -> None:
        _timerfd_settime(self._alarms[alarm], _ABSOLUTE, _one_shot(*divmod(instant, 1_000_000_000)), None)

    def wait(self, alarm: int) -> int:
        os.read(self._alarms[alarm], 8)
        return time.monotonic_ns()
