"""While any thread waits for a lock or the GIL, notes at each tick which thread holds it."""

from collections.abc import Collection
from itertools import chain
from typing import TYPE_CHECKING

from truthprof.model.vocabulary import Cause
from truthprof.record.messages import NOBODY, Batch
from truthprof.target.locks import Locks

if TYPE_CHECKING:
    from truthprof.record.thread import WatchedThread

#: A lock whose holder could not be found is searched for after this share of the ticks for which that has been so.
_BACK_OFF, _LONGEST_BACK_OFF = 8, 50
_MOST_SEARCHES, _TRUSTED_FOR = 16, 200


class _Resource:
    def __init__(self, cause: Cause) -> None:
        self.cause = cause
        self.waiters: set[WatchedThread] = set()
        self.holder: WatchedThread | None = None
        #: The threads that have been looked at, each with the sighting for which the answer holds.
        self.examined: dict[WatchedThread | None, object] = {}
        self.unknown_for = self.skips = 0
        #: Ticks for which the holder need not be looked at. A release would wake a waiter, which ends that.
        self.trusted_for = 0


class Contention:
    def __init__(self, pid: int, locks: Locks, batch: Batch) -> None:
        #: By address, each that is waited for or was at the last tick.
        self.resources: dict[int, _Resource] = {}
        self._pid, self._locks, self._batch = pid, locks, batch

    def begin_wait(self, thread: "WatchedThread", address: int, cause: Cause) -> None:
        if address not in self.resources:
            self.resources[address] = _Resource(cause)
        self.resources[address].waiters.add(thread)
        self.resources[address].trusted_for = 0

    def end_wait(self, thread: "WatchedThread", address: int) -> Cause:
        self.resources[address].waiters.remove(thread)
        self.resources[address].trusted_for = 0
        return self.resources[address].cause

    def review(self, at: int, watched: Collection["WatchedThread"], parked: Collection["WatchedThread"]) -> None:
        searches = 0
        for address, resource in list(self.resources.items()):
            holder = resource.holder
            if not resource.waiters:
                holder = None
                del self.resources[address]
            elif resource.cause is Cause.GIL:
                # A thread that waits for it does not have it, which spares asking most of them.
                holders = [t for t in watched if t not in resource.waiters and t.thread.reader.held_gil == address]
                holder = max(holders, key=_seen_at) if len(holders) > 1 else holders[0] if holders else None
            elif resource.skips:
                resource.skips -= 1
            elif resource.trusted_for:
                resource.trusted_for -= 1
            elif not (holder and resource.examined.get(holder) is holder.last and not holder.ended):
                searches += 1
                holder = self._lock_holder(address, at, [*watched, *parked]) if searches <= _MOST_SEARCHES else None
                resource.trusted_for = _TRUSTED_FOR if holder and holder in resource.examined else 0
                resource.unknown_for = 0 if holder else resource.unknown_for + 1
                resource.skips = min(resource.unknown_for // _BACK_OFF, _LONGEST_BACK_OFF)
            if holder is not resource.holder:
                resource.holder = holder
                self._batch.holders.append((self._pid, address, holder.number if holder else NOBODY, at))

    def _lock_holder(self, lock: int, at: int, threads: list["WatchedThread"]) -> "WatchedThread | None":
        resource = self.resources[lock]
        known, examined = resource.holder, resource.examined
        if owner := self._locks.owner(lock):
            holder = next((thread for thread in threads if thread.thread.reader.ident == owner), None)
            resource.examined = {holder: holder.last} if holder else {}
            return holder
        resource.examined = {thread: thread.last for thread in threads}
        changed = [t for t in threads if examined.get(t) is not t.last and t not in resource.waiters]
        for thread in sorted(changed, key=lambda thread: thread is not known):
            if self._locks.is_held_by(lock, thread.thread.reader):
                resource.examined = {thread: thread.last}  # Those after it have not been looked at.
                return thread
        # A brief hold may have ended since its sample. Or the lock has just been handed over, to a thread that now
        # needs a CPU or the GIL to go on.
        leaving = (t for t in changed if _seen_at(t) >= at and self._locks.was_held_by(lock, t.thread.reader))
        holder = next(chain(leaving, (thread for thread in threads if thread.waiting.granted == lock)), None)
        resource.examined.pop(holder, None)  # That is a guess, to be made again.
        return holder


def _seen_at(thread: "WatchedThread") -> int:
    return thread.last.held_at if thread.last else 0
