"""While any thread waits for a lock or the GIL, notes at each tick which thread holds it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from truthprof.model.vocabulary import Cause
from truthprof.record.messages import NOBODY, Batch
from truthprof.target.locks import Locks

if TYPE_CHECKING:
    from truthprof.record.thread import WatchedThread

#: A lock whose holder could not be found is searched for after this share of the ticks for which that has been so.
_BACK_OFF, _LONGEST_BACK_OFF = 8, 50
_MOST_LOCKS = 16


class _Resource:
    def __init__(self, cause: Cause) -> None:
        self.cause = cause
        self.holder: WatchedThread | None = None
        #: The threads that have been found not to hold it, and have not run since.
        self.cleared: dict[WatchedThread, object] = {}
        self.unknown_for = self.skips = 0


class Contention:
    def __init__(self, pid: int, locks: Locks, batch: Batch) -> None:
        self.waiters: dict[WatchedThread, tuple[int, Cause]] = {}
        self.resources: dict[int, _Resource] = {}
        self._pid, self._locks, self._batch = pid, locks, batch

    def review(self, at: int, watched: Iterable["WatchedThread"], parked: Iterable["WatchedThread"]) -> None:
        wanted, threads = dict(self.waiters.values()), [*watched]
        for address in self.resources.keys() - wanted.keys():
            self._note(address, self.resources.pop(address), None, at)
        for address, cause in list(wanted.items())[:_MOST_LOCKS]:
            resource = self.resources.get(address) or self.resources.setdefault(address, _Resource(cause))
            if cause is Cause.GIL:
                holders = [t for t in threads if t.thread.reader.held_gil == address and t.last]
                self._note(address, resource, max(holders, key=_seen_at, default=None), at)
            elif resource.skips:
                resource.skips -= 1
            else:
                holder = self._lock_holder(address, resource, [*threads, *parked])
                resource.unknown_for = 0 if holder else resource.unknown_for + 1
                resource.skips = min(resource.unknown_for // _BACK_OFF, _LONGEST_BACK_OFF)
                self._note(address, resource, holder, at)

    def _lock_holder(self, lock: int, resource: _Resource, threads: list["WatchedThread"]) -> "WatchedThread | None":
        known, cleared = resource.holder, resource.cleared
        if known and known.last and cleared.get(known) is known.last and not known.ended:
            return known
        if owner := self._locks.owner(lock):
            return next((thread for thread in threads if thread.thread.reader.ident == owner), None)
        resource.cleared = {thread: thread.last for thread in threads}
        for thread in sorted(threads, key=lambda thread: thread is not known):
            changed = cleared.get(thread) is not thread.last and self.waiters.get(thread, (0,))[0] != lock
            if changed and self._locks.is_held_by(lock, thread.thread.reader):
                resource.cleared = {thread: thread.last}  # Those after it have not been looked at.
                return thread
        # It may just have been handed over, to a thread that now needs a CPU or the GIL to go on.
        return next((thread for thread in threads if thread.granted == lock), None)

    def _note(self, address: int, resource: _Resource, holder: "WatchedThread | None", at: int) -> None:
        if holder is not resource.holder:
            resource.holder = holder
            self._batch.holders.append((self._pid, address, holder.number if holder else NOBODY, at))


def _seen_at(thread: "WatchedThread") -> int:
    return thread.last.held_at if thread.last else 0
