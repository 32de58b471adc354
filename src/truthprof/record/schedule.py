"""When to sample: one random instant in each period, at a rate that the program can afford."""

import itertools
from collections import deque
from collections.abc import Callable

import msgspec

from truthprof.record.timers import ALARMS, Timers

_FIRST_PERIOD = 1_000_000
FULL_RATE_FOR = 10e9
_SECOND_EASING_AT = 3600e9
#: The most that sampling may take of a thread's time: at a chosen rate, at first, and in the long run.
_CHOSEN_BUDGET, _EARLY_BUDGET, _LASTING_BUDGET = 0.4, 0.12, 0.007
_DRAWN_TOGETHER = 12
#: What a waking of ours sets off is a small part of a longer period, and drawing those together leaves long gaps.
_SOON_FORGOTTEN = 25_000_000
#: A change of period takes effect after this long at most.
_SET_AHEAD = 200_000_000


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
        #: Whether the sampler keeps to one CPU. Alarms are then set many at a time, which is far cheaper. One rings
        #: on the CPU where it was set, so a sampler that moves would be woken late by them.
        self.settled = False
        self.timers, self._random = timers, random
        #: For the periods to come, the last first: how many periods after its start each one's instant lies.
        self._offsets: list[float] = []
        #: The alarms that are set, the next first, each with its instant and the start of its period.
        self._coming: deque[tuple[int, int, int]] = deque()
        self._alarms = itertools.cycle(range(ALARMS))
        self.restart()

    def restart(self) -> None:
        """Stand for no time before now."""
        self._covered = self._woke = self._drawn_until = self.timers.now()
        self._coming.clear()
        self._set_alarms(self._covered)

    def wait(self) -> Tick:
        """Sleep until the next instant. A late tick stands for all the periods whose instants it missed."""
        coming, now = self._coming, self.timers.now()
        overdue = now - coming[0][1]
        if overdue > 0:  # We have been awake throughout, and the target must get to run.
            self._skip(now)
        else:
            overdue = 0
        if len(coming) == 1:
            self._set_alarms(coming[0][1])
        return self.passed(now, self.timers.wait(coming[0][0]), overdue)

    def upcoming(self) -> list[tuple[int, int, int]]:
        """Alarms that the caller may wait for itself, in order. It must then tell `passed` of each."""
        return list(self._coming)[:-1]

    def passed(self, slept: int, woke: int, overdue: int = 0) -> Tick:
        coming = self._coming
        _, due, _ = coming.popleft()
        if coming[0][1] <= woke:
            self._skip(woke)
        tick = Tick(self._covered, coming[0][2], woke, overdue + woke - due, slept - self._woke)
        self._covered, self._woke = tick.end, woke
        return tick

    def _skip(self, now: int) -> None:
        while self._coming and self._coming[0][1] <= now:
            self._coming.popleft()
        if not self._coming:
            self._set_alarms(now)

    def _set_alarms(self, after: int) -> None:
        """For the next periods whose instants lie from `after` on."""
        period = self.period
        start = max(self._drawn_until, after - _DRAWN_TOGETHER * period)
        wanted = len(self._coming) + (min(_SET_AHEAD // period + 1, ALARMS - 1) if self.settled else 1)
        while len(self._coming) < wanted:
            if (instant := start + int(self._offset() * period)) >= after:
                self.timers.arm(alarm := next(self._alarms), instant)
                self._coming.append((alarm, instant, start))
            start += period
        self._drawn_until = start

    def _offset(self) -> float:
        if self.period > _SOON_FORGOTTEN:
            self._offsets.clear()
            return self._random()
        if not self._offsets:
            if not self.contended:
                return self._random()
            places = sorted(self._random() * _DRAWN_TOGETHER for _ in range(_DRAWN_TOGETHER))
            self._offsets = [place - index for index, place in enumerate(places)][::-1]
        return self._offsets.pop()
