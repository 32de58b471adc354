"""A copy of the pages that a reader needs from a real process, in which an input spoils chosen words."""

import random
import struct

from fuzz.mutations import INTEGERS
from truthprof.target.memory import MAX_READ, SPAN, WORD, Memory, Unreadable
from truthprof.target.memory_file import PiecewiseMemory

_PAGE = 4096
#: Which of the words that are read; how it is changed; and by what.
_PATCH = struct.Struct("<HBQ")


def with_another_patch(patches: bytes) -> bytes:
    value = random.choice([random.choice(INTEGERS), random.getrandbits(16), 1 << random.randrange(64)])
    return patches + _PATCH.pack(random.getrandbits(16), random.randrange(3), value % 2**64)


class Image(PiecewiseMemory):
    """While it has a `source`, it copies from that whatever is read."""

    def __init__(self, source: Memory) -> None:
        self.source: Memory | None = source
        self._pages: dict[int, bytes] = {}
        self._spoilt: dict[int, bytes] = {}
        self._read_at: dict[int, None] = {}

    def spoil(self, patches: bytes) -> None:
        """A word is replaced, has bits flipped, or takes the value of another, as it would to close a cycle."""
        self._spoilt, words = {}, list(self._read_at)
        for number, how, value in _PATCH.iter_unpack(patches[: len(patches) - len(patches) % _PATCH.size]):
            address = words[number % len(words)]
            value = [value, self._word(address) ^ value, self._word(words[value % len(words)])][how % 3]
            page, at = divmod(address, _PAGE)
            self._spoilt[page] = self._page(page)[:at] + WORD.pack(value) + self._page(page)[at + WORD.size :]

    def read(self, address: int, size: int) -> bytes:
        if len(data := self.read_some(address, size)) != size:
            raise Unreadable
        return data

    def read_some(self, address: int, size: int) -> bytes:
        data, start = bytearray(), address % _PAGE
        while size <= MAX_READ and len(data) < start + size and (page := self._page((address + len(data)) // _PAGE)):
            data += page
        found = bytes(data[start : start + size]) if size > 0 else b""
        if self.source:  # Long reads are mostly of words that nothing looks at.
            words = range(address & ~7, address + len(found), WORD.size)
            self._read_at |= dict.fromkeys(words if size < _PAGE else filter(self._word, words[:_PAGE]))
        return found

    def _word(self, address: int) -> int:
        return int(WORD.unpack_from(self._page(address // _PAGE), address % _PAGE)[0])

    def _page(self, number: int) -> bytes:
        if self.source and number not in self._pages:
            self._pages[number] = self.source.gather(SPAN.pack(number * _PAGE, _PAGE), _PAGE).tobytes()
        return self._spoilt.get(number) or self._pages.get(number, b"")
