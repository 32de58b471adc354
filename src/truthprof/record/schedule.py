"""When to sample: one random instant in each period, at a rate that the program can afford."""

from collections.abc import Callable

import msgspec

from truthprof.record.timers import Timers

_FIRST_PERIOD = 1_000_000
_FULL_RATE_FOR = 10e9
_SECOND_EASING_AT = 3600e9
#: The most that sampling may take of a thread's time: at a chosen rate, at first, and in the long run.
_CHOSEN_BUDGET, _EARLY_BUDGET, _LASTING_BUDGET = 0.4, 0.12, 0.007


def choose_period(rate: float | None, elapsed: int, cost: float) -> int:
    """Nanoseconds between samples, given the nanoseconds that each has lately taken from a running thread."""
    if rate:
        return int(max(1e9 / rate, cost / _CHOSEN_BUDGET))
    if elapsed < _FULL_RATE_FOR:
        return int(max(_FIRST_PERIOD, cost / _EARLY_BUDGET))
    # Down to 100 Hz at 100 seconds, and from an hour on down to 10 Hz, so that recordings stay small.
    easing = min(elapsed / _FULL_RATE_FOR, 10) * min(max(elapsed / _SECOND_EASING_AT, 1), 10)
    return int(max(_FIRST_PERIOD * easing, cost / _LASTING_BUDGET))


class Tick(msgspec.Struct, gc=False):
    #: The stretch of time that this tick's samples stand for. Each starts where the last one ended.
    start: int
    end: int
    woke: int
    late: int
    #: How long the sampler was awake for the tick before.
    previous_pause: int


class Schedule:
    """The alarm after next is always set already. The kernel then programs its hardware timer once for
    each sample instead of twice, which in a virtual machine saves a tenth of the sample's cost."""

    def __init__(self, timers: Timers, random: Callable[[], float], period: int) -> None:
        #: May be changed between ticks. It must not depend on the sample that it will weigh.
        self.period = period
        self._timers, self._random = timers, random
        self._alarm = 0
        self.restart()

    def restart(self) -> None:
        """Stand for no time before now."""
        self._covered = self._woke = self._timers.now()
        self._instant, self._end = self._arm(self._alarm, self._covered)

    def wait(self) -> Tick:
        """Sleep until the next instant. A late tick stands for all the periods whose instants it missed."""
        alarm, due, end = self._alarm, self._instant, self._end
        now = self._timers.now()
        if due < now:  # We have been awake throughout, and the target must get to run.
            _, end = self._arm(alarm, max(end, now))
        self._alarm = other = alarm ^ 1
        self._instant, self._end = self._arm(other, end)
        woke = self._timers.wait(alarm)
        while self._instant <= woke:
            end = max(self._end, woke - self.period)
            self._instant, self._end = self._arm(other, end)
        tick = Tick(self._covered, end, woke, woke - due, now - self._woke)
        self._covered, self._woke = end, woke
        return tick

    def _arm(self, alarm: int, start: int) -> tuple[int, int]:
        instant = start + int(self._random() * self.period)
        self._timers.arm(alarm, instant)
        return instant, start + self.period
