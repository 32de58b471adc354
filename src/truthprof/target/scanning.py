"""Judges how much work a block of Python's memory gives the garbage collector."""

import contextlib
from typing import NamedTuple

from truthprof.target.memory import Unreadable
from truthprof.target.objects import Objects

# Bits of tp_flags.
_PREHEADER, _READY, _HAS_GC, _IS_TYPE = 0x18, 1 << 12, 1 << 14, 1 << 31
_GC_HEAD = _PREHEADER_SIZE = 16
#: In a free-threaded build, the byte of an object whose lowest bit says that it is tracked.
_GC_BITS = 11
#: Moving an object through the collector's lists costs about as much as following this many references.
_EACH_OBJECT = 6
_WORDS_READ, _POINTERS_TRIED = 128, 4
_MOST_TYPES = 4096


class Burden(NamedTuple):
    #: In references to follow.
    work: float
    #: The word, and the bits of it, that are set while the object is tracked. 0 for a block that is only part of one.
    flag_at: int = 0
    flag: int = 0


class Scanning:
    def __init__(self, objects: Objects) -> None:
        self._objects, self._layout = objects, objects.layout
        self._flags: dict[int, int] = {}

    def burden(self, address: int, size: int) -> Burden:
        """A block that is no object, such as a list's items, counts by the objects that it points to."""
        layout, head = self._layout, _GC_HEAD * (not self._layout.free_threaded)
        with contextlib.suppress(Unreadable):
            for offset in dict.fromkeys((head, head + _PREHEADER_SIZE, 0)):
                start = address + offset
                flags = self._flags_of(start) if offset + layout.object_size <= size else 0
                if not flags or offset != head * bool(flags & _HAS_GC) + _PREHEADER_SIZE * bool(flags & _PREHEADER):
                    continue
                if not flags & _HAS_GC:
                    return Burden(0)
                flag = (start - head, -1) if head else (start + 8, 1 << 8 * (_GC_BITS - 8))
                body = start + layout.object_size
                return Burden(_EACH_OBJECT + self._pointers(body, address + size - body)[0], *flag)
            count, seen = self._pointers(address, size)
            return Burden(count * any(map(self._flags_of, seen[:: len(seen) // _POINTERS_TRIED + 1])))
        return Burden(0)

    def tracked(self, burdens: list[Burden]) -> list[bool]:
        """The collector lets go of tuples and dicts that can be in no cycle."""
        words = iter(self._objects.scattered([burden.flag_at for burden in burdens if burden.flag_at]))
        return [not burden.flag_at or bool(next(words, -1) & burden.flag) for burden in burdens]

    def _pointers(self, address: int, size: int) -> tuple[float, list[int]]:
        """About how many words look like pointers, and some of those."""
        count = size // 8
        if count <= _WORDS_READ:
            words = self._objects.words(address, count)
        else:  # The stride must not keep in step with entries of two or three words.
            words = self._objects.scattered([address + 8 * at for at in range(0, count, count // _WORDS_READ * 6 + 1)])
        found = [word for word in words if 0 < word >> 22 < 1 << 26 and not word & 7]
        return count * len(found) / max(len(words), 1), found

    def _flags_of(self, address: int) -> int:
        """Those of the object's type; 0 if there is no object there."""
        objects, layout = self._objects, self._layout
        try:
            if (kind := objects.word(address + layout.object_type)) not in self._flags:
                if not objects.word(objects.word(kind + layout.object_type) + layout.type_flags) & _IS_TYPE:
                    return 0
                if len(self._flags) >= _MOST_TYPES:
                    self._flags.clear()
                self._flags[kind] = objects.word(kind + layout.type_flags)
        except Unreadable:
            return 0
        return self._flags[kind] if self._flags[kind] & _READY else 0
