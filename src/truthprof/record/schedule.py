"""When to sample: one random instant in each period, at a rate that the program can afford."""

from collections.abc import Callable

import msgspec

from truthprof.record.timers import Timers

_FIRST_PERIOD = 1_000_000
FULL_RATE_FOR = 10e9
_SECOND_EASING_AT = 3600e9
#: The most that sampling may take of a thread's time: at a chosen rate, at first, and in the long run.
_CHOSEN_BUDGET, _EARLY_BUDGET, _LASTING_BUDGET = 0.4, 0.12, 0.007
_DRAWN_TOGETHER = 12


def choose_period(rate: float | None, elapsed: int, cost: float) -> int:
    """Nanoseconds between samples, given the nanoseconds that each has lately taken from a running thread."""
    if rate:
        return int(max(1e9 / rate, cost / _CHOSEN_BUDGET))
    if elapsed < FULL_RATE_FOR:
        return int(max(_FIRST_PERIOD, cost / _EARLY_BUDGET))
    # Down to 100 Hz at 100 seconds, and from an hour on down to 10 Hz, so that recordings stay small.
    easing = min(elapsed / FULL_RATE_FOR, 10) * min(max(elapsed / _SECOND_EASING_AT, 1), 10)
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
        #: Where threads compete for CPUs, each waking of ours changes who runs next, and one instant in each
        #: period would seldom see what follows. The instants of several periods are then drawn together.
        self.contended = False
        self._timers, self._random = timers, random
        #: For the periods to come, the last first: how many periods after its start each one's instant lies.
        self._offsets: list[float] = []
        self._alarm = 0
        self.restart()

    def restart(self) -> None:
        """Stand for no time before now."""
        self._covered = self._woke = self._timers.now()
        self._instant, self._end = self._arm(self._alarm, self._covered, self._covered)

    def wait(self) -> Tick:
        """Sleep until the next instant. A late tick stands for all the periods whose instants it missed."""
        alarm, due, end = self._alarm, self._instant, self._end
        now = self._timers.now()
        overdue = 0
        if due < now:  # We have been awake throughout, and the target must get to run.
            overdue = now - due
            due, end = self._arm(alarm, end, now)
        self._alarm = other = alarm ^ 1
        self._instant, self._end = self._arm(other, end, due)
        woke = self._timers.wait(alarm)
        if self._instant <= woke:
            self._instant, self._end = self._arm(other, self._end, woke)
            end = self._end - self.period
        tick = Tick(self._covered, end, woke, overdue + woke - due, now - self._woke)
        self._covered, self._woke = end, woke
        return tick

    def _arm(self, alarm: int, start: int, after: int) -> tuple[int, int]:
        """The first instant from `after` on among the periods from `start` on, and the end of its period."""
        period = self.period
        start = max(start, after - _DRAWN_TOGETHER * period)
        while (instant := start + int(self._offset() * period)) < after:
            start += period
        self._timers.arm(alarm, instant)
        return instant, start + period

    def _offset(self) -> float:
        if not self._offsets:
            if not self.contended:
                return self._random()
            places = sorted(self._random() * _DRAWN_TOGETHER for _ in range(_DRAWN_TOGETHER))
            self._offsets = [place - index for index, place in enumerate(places)][::-1]
        return self._offsets.pop()
