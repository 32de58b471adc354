"""Finds the lock that a thread waits for, and the thread that holds it, from their frames' value stacks."""

import contextlib
from collections.abc import Iterator

from truthprof.probe.owners import ADDRESS, ENTRY, slot_of
from truthprof.target.code import TAG_BITS, CodeCache, Site
from truthprof.target.generators import Generators
from truthprof.target.memory import Unreadable
from truthprof.target.stack import Activation, StackReader

_LOCK, _RLOCK = "_thread.lock", "_thread.RLock"
_LOCKED_WITH_WAITERS = 3
#: In these, the standard library sleeps on a lock of its own until it is notified.
_NOTIFICATIONS = ("Condition.wait", "Thread._wait_for_tstate_lock")
_MOST_NESTING, _MOST_REMEMBERED = 3, 1024


class Locks:
    def __init__(self, codes: CodeCache) -> None:
        self._objects, self._generators = codes.objects, Generators(codes)
        self._layout = codes.objects.layout
        self._held_at: set[tuple[int, Site | None]] = set()

    def awaited(self, reader: StackReader, futex: int) -> int | None:
        """The lock's address, 0 for one that cannot be found, and None if this is no wait for a lock."""
        with contextlib.suppress(Unreadable, StopIteration):
            frames = reader.activations()
            leaf = next(frames)
            if leaf.file.endswith("/probe/locks.py"):
                callee, leaf = leaf, next(frames)
            else:
                callee = leaf
            if leaf.function in _NOTIFICATIONS and leaf.file.endswith("threading.py"):
                caller = next(frames)
                return self._self_of(caller) if caller.function == "Semaphore.acquire" else None
            if leaf.function == "SemLock.__enter__":  # Another process holds it. A queue's waits for work this way.
                return None if "/multiprocessing/" in next(frames).file else 0
            # Above what is live lie the remains of earlier calls, so the lowest lock that fits is the one.
            for address, kind in self._subjects(callee, *callee.code.stack_extent(callee.instruction)):
                if kind in (_LOCK, _RLOCK) and self._is_waited_on(address, futex):
                    return address
        return None

    def owner(self, lock: int) -> int:
        """The `threading.get_ident` of its holder, if the lock or the probe knows it; else 0."""
        objects = self._objects
        with contextlib.suppress(Unreadable):
            if objects.kind(lock) == _RLOCK:
                return objects.word(lock + self._layout.object_size + 8)
            known, owner = objects.members(ENTRY, ADDRESS + ENTRY.size * slot_of(lock))
            return owner if known == lock else 0
        return 0

    def is_held_by(self, lock: int, reader: StackReader) -> bool:
        """Whether the thread is inside a `with` of it."""
        with contextlib.suppress(Unreadable):
            for frame in reader.activations():
                if (
                    frame.function == "Condition.wait"
                    and self._objects.attribute(self._self_of(frame), "_lock") == lock
                ):
                    return False  # It has let go for the wait.
                if lock in self._entered(frame, _MOST_NESTING):
                    if len(self._held_at) >= _MOST_REMEMBERED:
                        self._held_at.clear()
                    self._held_at.add((lock, frame.code[frame.instruction]))
                    return True
        return False

    def was_held_by(self, lock: int, reader: StackReader) -> bool:
        """Whether its last stack passes through a place where the lock has been seen held. It may have let go since."""
        sites = [site for site in reader.sites if site]
        return any((lock, site) in self._held_at for site in sites) and sites[-1][0] != "Condition.wait"

    def _entered(self, frame: Activation, nesting: int) -> Iterator[int]:
        """A `with` keeps its `__exit__` on the value stack, below the depth that its handler restores."""
        for address, kind in self._subjects(frame, 0, frame.code.stack_extent(frame.instruction)[0]):
            yield address
            with contextlib.suppress(Unreadable):
                if kind == "Condition":
                    yield self._objects.attribute(address, "_lock")
                elif kind == "_GeneratorContextManager" and nesting:
                    inner = self._generators.frame_of(self._objects.attribute(address, "gen"))
                    yield from self._entered(inner, nesting - 1) if inner else ()

    def _subjects(self, frame: Activation, start: int, end: int) -> Iterator[tuple[int, str]]:
        """The objects in those slots of the value stack, and their kinds. A method stands for its object."""
        objects, layout = self._objects, self._layout
        first = frame.address + layout.frame_locals + 8 * (frame.code.locals_count + start)
        for reference in objects.words(first, end - start) if end > start else ():
            with contextlib.suppress(Unreadable):
                kind = objects.kind(address := reference & ~TAG_BITS)
                if kind == "method" or kind.startswith("builtin_"):
                    kind = objects.kind(address := objects.word(address + layout.object_size + 8))
                yield address, kind

    def _is_waited_on(self, lock: int, futex: int) -> bool:
        """A lock starts with the address of its semaphore or, in later versions, with the bits of a PyMutex."""
        return self._objects.word(lock + self._layout.object_size) in (futex, _LOCKED_WITH_WAITERS)

    def _self_of(self, frame: Activation) -> int:
        return self._objects.word(frame.address + self._layout.frame_locals) & ~TAG_BITS
