"""Keeps track of what one thread waits for."""

from typing import TYPE_CHECKING

from truthprof.model.vocabulary import Cause
from truthprof.record.contention import Contention
from truthprof.target.code import Site
from truthprof.target.waits import Wait, Waits

if TYPE_CHECKING:
    from truthprof.record.thread import WatchedThread

_MOST_REMEMBERED = 64
_UNKNOWN = Wait(Cause.NONE)


class Waiting:
    def __init__(self, watched: "WatchedThread", waits: Waits, contention: Contention) -> None:
        #: The lock or GIL that it waits for; and a lock whose wait has ended, while it has yet to move on.
        self.awaited = self.granted = 0
        self._watched, self._waits, self._contention = watched, waits, contention
        self._earlier: dict[Site | None, Wait] = {}

    def begin(self) -> Wait:
        """If it wakes before the kernel is asked, the wait is taken to be like the last one at that place."""
        _, task, reader = self._watched.thread
        place = reader.sites[-1] if reader.sites else None
        wait = self._waits.of(task, reader) or self._earlier.get(place, _UNKNOWN)
        if len(self._earlier) >= _MOST_REMEMBERED:
            self._earlier.clear()
        self._earlier[place] = wait
        if wait.resource:
            self.awaited = wait.resource
            self._contention.begin_wait(self._watched, wait.resource, wait.cause)
            if self.granted == wait.resource:  # Another thread was quicker.
                self.granted = 0
        return wait

    def end(self, moved: bool) -> None:
        if self.awaited and self._contention.end_wait(self._watched, self.awaited) is Cause.LOCK:
            self.granted = self.awaited
        self.awaited, self.granted = 0, 0 if moved else self.granted
