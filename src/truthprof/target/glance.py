"""Recognises, with one read and one comparison, memory in which only one word may have changed."""

import struct
from collections.abc import Iterable

from truthprof.target.memory import SPAN, Memory

#: Pieces this close are copied together. It is less than a page, so what lies between them is mapped.
_NEAR = 1024


class Glance:
    def __init__(self, memory: Memory, pieces: Iterable[tuple[int, bytes]], word: int, unmapped: int | None) -> None:
        """`pieces` must stay as they are, by address, and `unmapped` must stay unmapped. The `word` is free."""
        spans: list[list[int]] = []
        layout, expected, self._size, word_at = "<", [], 0, 0
        for address, data in sorted([*pieces, (word, b"")]):
            size = len(data) or 8
            if not (spans and 0 <= (gap := address - sum(spans[-1])) < _NEAR):
                spans.append([address, gap := 0])
            spans[-1][1] += gap + size
            self._size += gap + size
            if data:
                layout += f"{gap}x{size}s"
                expected.append(data)
            else:
                layout, word_at = f"{layout}{gap + size}x", self._size - size
        spans += [] if unmapped is None else [[unmapped, 1]]
        self._gather, self._spans = memory.gather, b"".join([SPAN.pack(*span) for span in spans])
        self._pieces, self._expected = struct.Struct(layout).unpack, tuple(expected)
        self._word = struct.Struct(f"<{word_at}xQ").unpack_from

    def take(self) -> int:
        """The word, or 0 if anything else has changed."""
        copy = self._gather(self._spans, self._size + 1)
        word: int = self._word(copy)[0] if len(copy) == self._size and self._pieces(copy) == self._expected else 0
        return word
