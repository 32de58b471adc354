"""What an interpreter says about its GIL and its garbage collector."""

import struct
from collections.abc import Sequence

from truthprof.target.memory import SPAN
from truthprof.target.objects import Objects
from truthprof.target.walker import RawFrame

#: Before 3.15, the counts of collections lie just before the flag. They tell one collection from the next.
_STATISTICS = 72
GIL = struct.Struct("<Q?")


class Interpreter:
    def __init__(self, objects: Objects, runtime: int, address: int) -> None:
        layout = objects.layout
        self.address = address
        #: As probe/labels.py would write it.
        number = objects.word(address + layout.interp_id)
        self.label = f"\0interpreter={number}\0" if number else ""
        gil = runtime + layout.runtime_gil if layout.runtime_gil else objects.word(address + (layout.interp_gil or 0))
        #: A thread that waits for the GIL waits on a futex in here.
        self.gil = range(gil, gil + layout.gil_size)
        self._objects, self._flag = objects, address + layout.interp_gc + layout.gc_collecting
        #: What to copy at each sample: whether a collection is on and, unless a thread's own state says whether it
        #: has the GIL, who last took that and whether they still have it.
        self.spans, self.size = SPAN.pack(self._flag, 1), 1
        if layout.state_attached is None:
            self.spans, self.size = self.spans + SPAN.pack(gil + layout.gil_holder, GIL.size), 1 + GIL.size
        self._collection = b""
        self._trigger: tuple[object, int, RawFrame] | None = None

    def is_collector(self, thread: object, frames: Sequence[RawFrame], top: int) -> bool:
        """For a thread that runs Python during a collection. A finalizer may have let it in, so that is not enough."""
        if self._objects.layout.minor >= 15:
            began_in = self._objects.word(self._flag + 8)
            return began_in == top or any(frame[1] == began_in for frame in frames)
        if not frames:
            return True
        if (collection := self._objects.memory.read(self._flag - _STATISTICS, _STATISTICS)) != self._collection:
            self._collection, self._trigger = collection, (thread, len(frames) - 1, frames[-1])
        if self._trigger and self._trigger[0] is thread:
            _, depth, frame = self._trigger
            if depth < len(frames) and frames[depth] == frame:
                return True
            self._trigger = None  # It has moved on, so the collection is another thread's.
        return False


class Interpreters(dict[int, Interpreter]):
    def __init__(self, objects: Objects, runtime: int) -> None:
        self._objects, self._runtime = objects, runtime

    def __missing__(self, address: int) -> Interpreter:
        interpreter = self[address] = Interpreter(self._objects, self._runtime, address)
        return interpreter
