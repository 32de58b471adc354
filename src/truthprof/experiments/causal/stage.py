"""The outside half of `probe.causal`: sets each experiment, and reads what the program's processes have tallied."""

import os
import tempfile
import time
from typing import NamedTuple

from truthprof.probe.causal import board as at
from truthprof.probe.causal.board import Board, Setting
from truthprof.probe.places import Place, Wishes
from truthprof.record.probing import Plans

#: Unless it is renewed, an experiment lapses after so many seconds. That is the longest that our death can pause.
_LEASE = 0.5
_LOOKS = 5


class Point(NamedTuple):
    """Something that counts as progress."""

    #: "throughput" and "latency" are marked in the program. The others are "named", "requests" and "runs".
    kind: str
    name: str

    @property
    def is_latency(self) -> bool:
        return self.kind in ("latency", "requests")


WHOLE_RUN = Point("runs", "the whole run")


class Count(NamedTuple):
    events: float = 0
    #: The virtual time of the last or, for a latency, the sum of them all.
    virtual: float = 0
    #: The real time of the last.
    reached: float = 0


class Reading(NamedTuple):
    """Only the difference between two has a meaning, and only if they are of one experiment."""

    time: float
    delay: float
    counts: list[Count]
    visits: float
    inside: float
    #: The seconds of CPU that the program would have used, and by process those in which it would have held the GIL.
    cpu: float
    gil: list[float]
    backlog: float

    def of(self, number: int) -> Count:
        return self.counts[number] if number < len(self.counts) else Count()


class Stage:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as we do)
        descriptor = self._file.fileno()
        os.ftruncate(descriptor, at.SIZE)
        self._board = Board(f"/proc/{os.getpid()}/fd/{descriptor}", os.fstat(descriptor).st_ino)
        self._cells, self._epoch, self._speedup = self._board.cells, 0, 0.0
        self._points: list[Point] = []
        #: Whether the experiment has lapsed at some time, because we were held up.
        self.lapsed = False
        self.began = 0.0

    def plans(self, wishes: Wishes) -> Plans:
        return {"causal": {"board": self._board.address, "wishes": wishes}}

    def begin(self, setting: Setting) -> None:
        self._epoch, self._speedup, self.lapsed = self._epoch + 1, setting.speedup * (setting.spread or 1), False
        self.began = time.monotonic()
        self._board.write_setting(setting._replace(began=self.began))
        self._cells[at.LEASE], self._cells[at.HANDED_AT] = self.began + _LEASE, 0
        self._cells[at.EPOCH] = self._epoch

    def end(self) -> None:
        self._cells[at.EPOCH] = 0

    def read(self) -> Reading:
        """It renews the lease too."""
        cells, slots, now = self._cells, self._board.slots(), time.monotonic()
        self.lapsed |= now > cells[at.LEASE]
        cells[at.LEASE] = now + _LEASE
        delays = [at.delay_in(cells, s, self._speedup, now) for s in slots if cells[s + at.JOINED] == self._epoch]
        visits, inside, cpu, backlog = (
            sum(cells[slot + cell] for slot in slots) for cell in (at.VISITS, at.INSIDE, at.CPU, at.BACKLOG)
        )
        counts = [self._count(number, point) for number, point in enumerate(self.points())]
        return Reading(now, max(delays, default=0), counts, visits, inside, cpu, self._column(at.GIL), backlog)

    def points(self) -> list[Point]:
        """Those that have been reached, in the order of a reading's counts."""
        following = at.POINTS + len(self._points) * at.POINT_CELLS + at.COUNT
        if len(self._points) < at.MOST_POINTS and any(self._column(following)):
            self._points = [Point(*notice) for notice in self._board.notices("point")][: at.MOST_POINTS]
        return self._points

    def places(self, name: str) -> list[Place]:
        """Where the probe has found what the user named."""
        return list(dict.fromkeys(Place(*place) for asked, place in self._board.notices("place") if asked == name))

    def schedulers(self) -> list[str]:
        """The libraries in the program that switch between tasks unseen by the probe."""
        return [name for (name,) in self._board.notices("scheduler")]

    def processes(self) -> list[int]:
        """That the probe has started in. Some may have ended."""
        return list(map(int, self._column(at.PID)))

    def _column(self, cell: int) -> list[float]:
        return [self._cells[slot + cell] for slot in self._board.slots()]

    def _count(self, number: int, point: Point) -> Count:
        rows = [self._whole(slot + at.POINTS + number * at.POINT_CELLS) for slot in self._board.slots()]
        events = sum(row[at.COUNT] for row in rows)
        if point.is_latency:
            return Count(events, sum(row[at.VIRTUAL] for row in rows))
        latest = max(rows, key=lambda row: row[at.REACHED])
        return Count(events, latest[at.VIRTUAL], latest[at.REACHED])

    def _whole(self, start: int) -> list[float]:
        """A point's cells, from a moment when they were not being changed."""
        for _ in range(_LOOKS):
            row: list[float] = self._cells[start : start + at.POINT_CELLS].tolist()
            if not row[at.COUNT] or 0 < row[at.REACHED] == self._cells[start + at.REACHED]:
                break
        return row
