"""Reads what `truthprof.label` leaves in a process: each context's labels, and the jobs that have finished."""

from truthprof.probe.mailbox import ADDRESS, END, HEADER, MAGIC, RING_SIZE
from truthprof.target.layout import record_at
from truthprof.target.memory import SPAN, Unreadable
from truthprof.target.objects import Objects

_HEADER_SPAN = SPAN.pack(ADDRESS, HEADER.size)
_LONGEST_TEXT = 1 << 16


class Labels:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        #: The address and the hash of the context variable; 0 until the program has imported it.
        self.variable = self._hash = 0
        self._taken = 0
        head = objects.layout.object_size
        self._node = record_at((head, "Q"), (head + 8, "I4x"))

    def of_context(self, context: int) -> str:
        """As probe/labels.py writes them."""
        if not self.variable and self._read_header() is None:
            return ""
        objects = self._objects
        try:
            items = objects.word(context + objects.layout.context_items)
            value = self._look_up(objects.word(items + objects.layout.object_size))
            return objects.text_and_storage(value, _LONGEST_TEXT)[0] if value else ""
        except Unreadable:
            return ""

    def take_messages(self) -> bytes:
        """Those posted since the last call."""
        written = self._read_header()
        if written is None or written == self._taken:
            return b""
        if written < self._taken:  # A forked child has emptied it, after we had read what its parent left there.
            self._taken = 0
        size, lapped = min(written - self._taken, RING_SIZE), written - self._taken > RING_SIZE
        start, self._taken = (written - size) % RING_SIZE, written
        first = min(size, RING_SIZE - start)
        spans = SPAN.pack(ADDRESS + HEADER.size + start, first) + SPAN.pack(ADDRESS + HEADER.size, size - first)
        data = self._objects.memory.gather(spans, size).tobytes()
        return data.partition(END)[2] if lapped else data

    def _read_header(self) -> int | None:
        data = self._objects.memory.gather(_HEADER_SPAN, HEADER.size)
        if data[: len(MAGIC)] != MAGIC:
            return None
        _, self.variable, full_hash, written = HEADER.unpack(data)
        self._hash = (full_hash ^ full_hash >> 32) & 0xFFFFFFFF
        return int(written)

    def _look_up(self, node: int) -> int:
        """A context's items are a hash array mapped trie (Python/hamt.c), which takes five bits at each level."""
        objects = self._objects
        for shift in range(0, 40, 5):
            if not node:
                break
            length, bitmap = objects.members(self._node, node)
            slot, items = self._hash >> shift & 31, node + self._node.size
            match objects.kind(node):
                case "hamt_bitmap_node" if bitmap >> slot & 1:
                    key, node = objects.words(items + 16 * (bitmap & ((1 << slot) - 1)).bit_count(), 2)
                    if key:
                        return node if key == self.variable else 0
                case "hamt_array_node":
                    node = objects.word(node + objects.layout.object_size + 8 * slot)
                case "hamt_collision_node":
                    words = objects.words(items, length)
                    return dict(zip(words[::2], words[1::2], strict=False)).get(self.variable, 0)
                case _:
                    break
        return 0
