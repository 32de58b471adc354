"""Finds dicts and sets by searching memory for their headers, so it does not matter what refers to them.

Objects are aligned to 16 bytes and have their type in the second half of such a cell. A strided slice takes one byte
of each cell, `translate` tests it, and large integers combine the tests. So Python runs only for the chosen cells.
"""

import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from truthprof.target.classes import TableType
from truthprof.target.layout import Layout
from truthprof.target.memory import WORD
from truthprof.target.memory_file import MemoryFile

_CELL, _CHUNK = 16, 1 << 18
#: A header may reach into the next chunk.
_OVERLAP = 3 * _CELL
#: Of small tables, and again of medium ones, about so many are chosen in all and at least so many in each chunk.
_CHOSEN, _CHOSEN_IN_A_CHUNK = 6000, 3
#: By the count of a dict's entries, or of a set's slots. From 256 on it is large, and is always chosen.
_MEDIUM_FROM = 24
_SMALL, _MEDIUM, _LARGE = 1, 2, 3
_ALL_STRATA = 0b111

# What a cell may hold. Types that share a bit let some other values through, so the commonest have their own.
_DICT_BITS, _SET_BITS, _KEYS_BIT = (1, 2, 4, 8), (16, 32, 64), 128
#: How a dict's keys with 2,048 slots or more begin: one reference, the logs of the slots and of their bytes, a kind.
_LARGE_KEYS = {
    WORD.pack(1) + bytes([log, log + (1 if log < 16 else 2 if log < 32 else 3), kind])
    for log in range(11, 36)
    for kind in (0, 1)
}


def _table(test: Callable[[int], int]) -> bytes:
    return bytes(map(test, range(256)))


_ANY = _table(bool)
_OF_TABLES, _OF_KEYS = _table(lambda bits: bool(bits & ~_KEYS_BIT)), _table(lambda bits: bool(bits & _KEYS_BIT))
_OF_DICTS = _table(lambda bits: _ALL_STRATA * bool(bits & sum(_DICT_BITS)))
_OF_SETS = _table(lambda bits: _ALL_STRATA * bool(bits & sum(_SET_BITS)))
# A size sets one bit for each stratum that it reaches, and the highest counts.
_LOW_BYTE, _HIGH_BYTE = _table(lambda low: 1 + 2 * (low >= _MEDIUM_FROM)), _table(lambda high: 4 * bool(high))
_STRATUM = _table(lambda bits: min(bits.bit_length(), _LARGE))


class Sieve:
    """Marks the cells whose three bytes at an offset could be those of one of some values."""

    def __init__(self, offset: int, values: Iterable[tuple[bytes, int]]) -> None:
        self._offset, self._tables = offset, [bytearray(256) for _ in range(3)]
        for value, bit in values:
            for table, byte in zip(self._tables, value, strict=False):
                table[byte] |= bit

    def marks(self, data: bytes, size: int) -> bytes:
        bits = -1
        for place, table in enumerate(self._tables):
            if not (bits := bits & _number(data[self._offset + place : size : _CELL], table)):
                return b""
        return bits.to_bytes(size // _CELL, "little")


class TableSearch:
    def __init__(
        self, memory: MemoryFile, layout: Layout, types: Mapping[int, TableType], go_on: Callable[[], None]
    ) -> None:
        """`go_on` is called between chunks, and may raise."""
        self._memory, self._layout, self._types, self._go_on = memory, layout, types, go_on
        values = [(keys[8:], _KEYS_BIT) for keys in _LARGE_KEYS]
        for is_set, (first, *shared) in enumerate([_DICT_BITS, _SET_BITS]):
            kinds = [kind for kind, table_type in types.items() if table_type.is_set == is_set]
            values += [(WORD.pack(kind), shared[n % len(shared)] if n else first) for n, kind in enumerate(kinds)]
        self._sieve = Sieve(8, values)
        self._with_tables: list[range] = []
        #: A dict that has been emptied looks small, but its keys do not. These are their addresses.
        self.large_keys: set[int] = set()

    def sample(self, heap: Collection[range]) -> dict[int, float]:
        """What may be tables, by address, each with the chance that it had. The choices are independent."""
        chosen, in_all = {}, sum(map(len, heap))
        chunks = (range(at, min(at + _CHUNK, run.stop)) for run in heap for at in run[::_CHUNK])
        for chunk, data, marks in self._sift(chunks, self._sieve):
            self._note_large_keys(chunk.start, data, marks.translate(_OF_KEYS))
            if not (count := (cells := marks.translate(_OF_TABLES)).count(1)):
                continue
            self._with_tables.append(chunk)
            most = max(_CHOSEN * len(chunk) / in_all, _CHOSEN_IN_A_CHUNK)
            for cell, chance in _choose(self._strata(data, marks) if count > most else cells, most):
                if WORD.unpack_from(data, cell + 8)[0] in self._types:
                    chosen[chunk.start + cell + 8 - self._layout.object_type] = chance
        return chosen

    def owners(self, keys: Collection[int]) -> Iterator[int]:
        """What may be the dicts that have these keys. It reads the chunks with tables once more."""
        offset = self._layout.dict_keys
        sieve = Sieve(offset % _CELL, ((WORD.pack(address), 1 << n % 8) for n, address in enumerate(keys)))
        for chunk, data, marks in self._sift(self._with_tables if keys else (), sieve):
            for cell in _cells(marks.translate(_ANY), 1):
                if WORD.unpack_from(data, at := cell + offset % _CELL)[0] in keys:
                    yield chunk.start + at - offset

    def _sift(self, chunks: Iterable[range], sieve: Sieve) -> Iterator[tuple[range, bytes, bytes]]:
        for chunk in chunks:
            self._go_on()
            data = self._memory.read_some(chunk.start, len(chunk) + _OVERLAP)
            if marks := sieve.marks(data, min(len(data), len(chunk))):
                yield chunk, data, marks

    def _note_large_keys(self, start: int, data: bytes, marks: bytes) -> None:
        usable = self._layout.keys_usable
        for cell in _cells(marks, 1):
            # Those that a dict has outgrown are full, and lie about for long.
            if data[cell : cell + 11] in _LARGE_KEYS and any(data[cell + usable : cell + usable + 8]):
                self.large_keys.add(start + cell)

    def _strata(self, data: bytes, marks: bytes) -> bytes:
        """Marks each table by its size, which is a cell or two further on."""
        layout, bits = self._layout, 0
        sizes = _number(data[::_CELL], _LOW_BYTE) | _number(data[1::_CELL], _HIGH_BYTE)
        for members, size_at in [(_OF_DICTS, layout.object_size), (_OF_SETS, layout.set_mask)]:
            if _ALL_STRATA in (cells := marks.translate(members)):
                bits |= int.from_bytes(cells, "little") & sizes >> (size_at - layout.object_type + 8) // _CELL * 8
        return bits.to_bytes(len(marks), "little").translate(_STRATUM)


def _choose(strata: bytes, most: float) -> Iterator[tuple[int, float]]:
    for stratum in (_SMALL, _MEDIUM, _LARGE):
        if stratum in strata:
            chance = 1.0 if stratum == _LARGE else min(most / strata.count(stratum), 1.0)
            yield from ((cell, chance) for cell in _cells(strata, stratum, chance))


def _number(column: bytes, table: bytes | bytearray) -> int:
    return int.from_bytes(column.translate(table), "little")


def _cells(marks: bytes, mark: int, chance: float = 1.0) -> Iterator[int]:
    """The offsets of the cells with a mark, each with the given chance. Geometric leaps pass over the others."""
    at = marks.find(mark)
    while at >= 0:
        if chance < 1:
            at += int(math.log(1 - random.random()) / math.log1p(-chance))
        if at < len(marks) and marks[at] == mark:
            yield at * _CELL
        at = marks.find(mark, at + 1)
