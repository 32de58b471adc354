"""Counts progress, in virtual time."""

import sys
import weakref
from typing import Any

from .board import BACKLOG, COUNT, MOST_POINTS, POINT_CELLS, POINTS, REACHED, VIRTUAL
from .clock import Clock
from .delay import now

_BACKLOG_EVERY, _MOST_QUEUES = 0.002, 64
_OWN_SCHEDULERS = frozenset(["eventlet", "gevent", "trio", "twisted", "uvloop"])


class Points:
    def __init__(self, clock: Clock) -> None:
        self._clock, self._cells = clock, clock.board.cells
        self._numbers: dict[tuple[str, str], int] = {}
        self._queues: list[tuple[weakref.ref[Any], Any]] = []
        self._backlog_due = 0.0

    def watch_queue(self, queue: object, size_of: Any) -> None:
        """While queues drain or fill, the rate of progress is not the one that would last."""
        self._queues = [pair for pair in self._queues if pair[0]() is not None]
        if len(self._queues) < _MOST_QUEUES:
            self._queues.append((weakref.ref(queue), size_of))

    def reach(self, kind: str, name: str) -> None:
        self._count(kind, name, self.begin()[1], False)

    def begin(self) -> tuple[float, float]:
        """The epoch and the thread's virtual time."""
        me = self._clock.settle()
        return (me.epoch, now() - me.credit) if me else (0, now())

    def end(self, kind: str, name: str, begun: tuple[float, float]) -> None:
        epoch, time = self.begin()
        if epoch == begun[0]:
            self._count(kind, name, time - begun[1], True)

    def _count(self, kind: str, name: str, seconds: float, adds_up: bool) -> None:
        number = self._numbers.get(key := (kind, str(name)))
        if number is None:
            number = self._number(key)
        if number >= MOST_POINTS:
            return
        delay, cells, time = self._clock.delay, self._cells, now()
        point = delay.slot + POINTS + number * POINT_CELLS
        delay.hold()
        cells[point + REACHED] = 0  # Which tells a reader that the others are being changed.
        cells[point + VIRTUAL] = seconds + cells[point + VIRTUAL] * adds_up
        cells[point + COUNT] += 1
        cells[point + REACHED] = time
        delay.let_go()
        if time > self._backlog_due:
            self._backlog_due = time + _BACKLOG_EVERY
            cells[delay.slot + BACKLOG] = sum(self._sizes())

    def _number(self, key: tuple[str, str]) -> int:
        if len(self._numbers) >= MOST_POINTS:  # Names that are made up as the program goes must not fill the memory.
            return MOST_POINTS
        try:
            for library in _OWN_SCHEDULERS.intersection(sys.modules):
                self._clock.board.post("scheduler", library)
            self._numbers[key] = self._clock.board.post("point", *key)
        except OSError:
            self._numbers[key] = MOST_POINTS
        return self._numbers[key]

    def _sizes(self) -> list[int]:
        sizes = []
        for reference, size_of in self._queues:
            try:
                sizes.append(size_of(reference()))
            except Exception:  # It is gone, or of a subclass that keeps its items in some other way.
                continue
        return sizes
