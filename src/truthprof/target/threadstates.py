"""Keeps track of which thread each of a runtime's thread states belongs to."""

from truthprof.target.layout import record_at
from truthprof.target.locate import Runtime
from truthprof.target.memory import SPAN, Unreadable
from truthprof.target.objects import Objects

#: Its address, its interpreter's address, and its thread's id in the process's own PID namespace.
ThreadState = tuple[int, int, int]

_MAX_INTERPRETERS = 1024
_MAX_THREADS = 100_000
#: How many polls a new state is watched for, until its thread starts and claims it.
_POLLS_TO_CLAIM = 2000


class RuntimeLost(Exception):
    """The interpreter has shut down, or the process has become another program."""


class ThreadStates:
    """The lists are read while the target changes them, so a walk only ever adds to what we know."""

    def __init__(self, objects: Objects, runtime: Runtime) -> None:
        layout = runtime.layout
        #: By address, the oldest first.
        self.known: dict[int, ThreadState] = {}
        #: The state that last took each interpreter's GIL.
        self.gil_holders: list[int] = []
        #: For each interpreter, that state and then the int that says whether the GIL is locked.
        self._gils: list[int] = []
        self._objects, self._runtime = objects, runtime
        self._state = record_at((layout.state_next, "Q"), (layout.state_interp, "Q"), (layout.state_tid, "Q"))
        self._interps: list[int] = []
        self._unclaimed: dict[int, int] = {}
        self._spans = b""
        self._size = 0
        #: The newest interpreter, then for each interpreter its count of states ever made and its newest.
        self._heads: list[int] = []

    def poll(self) -> bool:
        """Catch up with the target, in one read if no thread has started. True if `known` changed."""
        data = self._objects.memory.gather(self._spans, self._size)
        words = data.cast("Q").tolist() if len(data) == self._size else []
        if not words or words[:1] != self._heads[:1]:
            self._find_interpreters()
            return True
        heads, self._gils = words[: len(self._heads)], words[len(self._heads) :]
        self.gil_holders = self._gils[::2]
        changed = bool(self._unclaimed) and self._follow_unclaimed()
        if heads != self._heads:
            before, self._heads = self._heads, heads
            for index, interp in reversed(list(enumerate(self._interps))):  # A thread enters the main one first.
                made, newest = heads[2 * index + 1 : 2 * index + 3]
                # One more, since the count rises just before the state is linked.
                self._walk(interp, newest, made - before[2 * index + 1] + 1)
            return True
        return changed

    @property
    def gil_is_locked(self) -> bool:
        """Any, at the last poll."""
        return any(word & 0xFFFFFFFF == 1 for word in self._gils[1::2])

    def rescan(self) -> None:
        """Make the next poll walk every list in full."""
        self._heads = []

    def forget(self, state: ThreadState) -> None:
        if self.known.get(state[0]) == state:
            del self.known[state[0]]

    def _find_interpreters(self) -> None:
        objects, (runtime, layout) = self._objects, self._runtime
        self._interps = []
        try:
            interp = objects.word(runtime + layout.runtime_interpreters)
            self._heads = [interp]
            while interp and len(self._interps) < _MAX_INTERPRETERS:
                self._heads += objects.words(interp + layout.interp_threads - 8, 2)
                self._interps.append(interp)
                interp = objects.word(interp + layout.interp_next)
        except Unreadable:
            self.rescan()
        if not self._interps:
            raise RuntimeLost
        for interp, newest in reversed(list(zip(self._interps, self._heads[2::2], strict=False))):
            self._walk(interp, newest, _MAX_THREADS)
        spans = [(runtime + layout.runtime_interpreters, 8)]
        spans += [(interp + layout.interp_threads - 8, 16) for interp in self._interps]
        if layout.runtime_gil_holder is not None:
            spans.append((runtime + layout.runtime_gil_holder, 16))
        if layout.interp_gil_holder is not None:
            spans += [(interp + layout.interp_gil_holder, 16) for interp in self._interps]
        self._spans = b"".join(SPAN.pack(*span) for span in spans)
        self._size = sum(size for _, size in spans)

    def _walk(self, interp: int, address: int, limit: int) -> None:
        found: dict[int, ThreadState] = {}
        try:
            while address and len(found) < limit:
                older, its_interp, tid = self._objects.members(self._state, address)
                if its_interp != interp or address in found:
                    raise Unreadable
                found[address] = address, interp, tid
                address = older
        except Unreadable:
            self.rescan()
        taken = {state[1:] for state in self.known.values()}
        for state in reversed(found.values()):
            if self.known.get(state[0]) == state:
                continue
            self.known.pop(state[0], None)
            self.known[state[0]] = state
            # Until its thread starts, a state has no id or (3.11) that of the thread that made it.
            if not state[2] or state[1:] in taken:
                self._unclaimed[state[0]] = _POLLS_TO_CLAIM
            taken.add(state[1:])

    def _follow_unclaimed(self) -> bool:
        changed = False
        for address in list(self._unclaimed):
            polls_left = self._unclaimed.pop(address)
            try:
                _, interp, tid = self._objects.members(self._state, address)
            except Unreadable:
                interp = tid = 0
            if (address, interp, tid) == self.known.get(address):
                if polls_left:
                    self._unclaimed[address] = polls_left - 1
                continue
            changed = True
            if interp in self._interps:
                self.known[address] = address, interp, tid
            else:  # Its thread has come and gone. The next may get a state at the same address, and must seem new.
                self.known.pop(address, None)
        return changed
