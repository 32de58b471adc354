"""Reads one dict or set: its shape, and the way to its keys. It follows Objects/dictobject.c and setobject.c."""

import contextlib
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import compress
from operator import or_
from statistics import fmean
from typing import NamedTuple

from truthprof.model.hash_tables import FEWEST_FOR_STUCK_BITS, NO_KEYS, UNREAD_KEYS, KeyType, Lookups
from truthprof.target.classes import Classes, TableType
from truthprof.target.layout import record_at
from truthprof.target.memory import Memory, Unreadable
from truthprof.target.objects import GENERAL_KEYS, Objects

_ALL_BITS = _DELETED = (1 << 64) - 1
_FEWEST_SLOTS, _MOST_SLOTS = 8, 1 << 36
_SET_ENTRY, _ORDER_NODE = 16, 32
_PERTURB_SHIFT, _LINEAR_PROBES = 5, 9
_SPLIT_KEYS = 2
#: For each unit of effort, how many keys are drawn and how many probes are followed.
_KEYS, _PROBES = FEWEST_FOR_STUCK_BITS, 3000
_FEWEST_LOOKUPS, _TYPED_KEYS, _GLANCED_AT = 8, 8, 64
_READ_WHOLE, _ENTRIES_AT_ONCE = 1 << 20, 1 << 15
#: One draw at random costs as much as going through so many entries.
_COST_OF_A_DRAW = 40


class Table(NamedTuple):
    address: int
    kind: TableType
    #: The block with its keys, and whether that was allocated for this table alone.
    storage: int
    owns_storage: bool
    slots: int
    used: int
    capacity: int
    size: int
    waste: int
    #: Where its entries are, how many are or were in use, and the words in each. Keys that are all str have two.
    entries: int
    entry_count: int
    entry_words: int

    @property
    def has_only_str_keys(self) -> bool:
        return not self.kind.is_set and self.entry_words == 2

    @property
    def key_at(self) -> int:
        """In an entry. Only a dict's that has a hash starts with that."""
        return self.entry_words - 2


class _Entry(NamedTuple):
    place: int
    key: int
    hash: int


class TableReader:
    """The target may be running, and freed memory looks much like a table, so all that is read is checked."""

    def __init__(self, objects: Objects, types: Mapping[int, TableType]) -> None:
        layout = self._layout = objects.layout
        self._objects, self._types = objects, types
        shared = layout.object_shared_references
        self._object = record_at(
            (layout.object_references, "I"),
            (shared, "q") if shared else (layout.object_references + 4, "H"),
            (layout.object_type, "Q"),
        )
        self._dict = record_at((layout.object_size, "Q"), (layout.dict_keys, "Q"), (layout.dict_values, "Q"))
        self._set = record_at((layout.set_used - 8, "QQ"), (layout.set_mask, "Q"), (layout.set_table, "Q"))
        self._keys = record_at((0, "Q"), (layout.keys_slots, "BB"), (layout.keys_kind, "B"), (layout.keys_usable, "qq"))

    def read(self, address: int) -> Table | None:
        """None unless a live table is there."""
        with contextlib.suppress(Unreadable):
            header = self._objects.memory.read(address, max(self._dict.size, self._set.size))
            references, more, kind = self._object.unpack_from(header)
            # With a GIL, `more` is the top of the count. Only a pointer that has overwritten it reaches there.
            alive = references or more >> 2 > 0 if self._layout.free_threaded else references and not more
            if alive and (table_type := self._types.get(kind)):
                return (self._read_set if table_type.is_set else self._read_dict)(address, table_type, header)
        return None

    def likely_key_class(self, table: Table) -> int:
        """That of one of its first keys, or 0."""
        objects, width = self._objects, table.entry_words
        with contextlib.suppress(Unreadable, StopIteration):
            words = objects.words(table.entries, min(table.entry_count, _GLANCED_AT) * width)
            return objects.word(next(filter(None, words[table.key_at :: width])) + self._layout.object_type)
        return 0

    def _read_set(self, address: int, kind: TableType, header: bytes) -> Table | None:
        filled, used, mask, storage = self._set.unpack_from(header)
        slots, owned = mask + 1, storage != address + self._layout.set_small_table
        if slots & mask or not (used <= filled <= slots and _FEWEST_SLOTS <= slots <= _MOST_SLOTS):
            return None
        if not storage or storage % 8 or (not owned and slots > _FEWEST_SLOTS):
            return None
        size, fewest = slots * _SET_ENTRY * owned, _fewest_slots(used, _set_capacity)
        waste = max(size - fewest * _SET_ENTRY * (fewest > _FEWEST_SLOTS), 0)
        capacity = max(_set_capacity(slots), used)
        return Table(
            address, kind, storage, owned, slots, used, capacity, kind.basic_size + size, waste, storage, slots, 2
        )

    def _read_dict(self, address: int, kind: TableType, header: bytes) -> Table | None:
        used, keys, values = self._dict.unpack_from(header)
        references, log_slots, log_index_bytes, keys_kind, usable, count = self._objects.members(self._keys, keys)
        slots, words = 1 << log_slots, 3 if keys_kind == GENERAL_KEYS else 2
        if not references or keys_kind > _SPLIT_KEYS or bool(values) != (keys_kind == _SPLIT_KEYS):
            return None
        if not (slots <= _MOST_SLOTS and usable >= 0 and used <= count <= _dict_capacity(slots) - usable):
            return None
        owned = not values and slots >= _FEWEST_SLOTS  # All dicts that never had an entry share smaller keys.
        if (owned and references != 1) or (slots > 1 and 1 << log_index_bytes != _index_bytes(slots)):
            return None
        capacity = count + usable if values else _dict_capacity(slots)
        size = kind.basic_size + 8 * capacity * bool(values) + self._keys_size(slots, words) * (references == 1)
        if kind.ordered:
            size += 8 * slots * owned + _ORDER_NODE * used
        least = self._keys_size(_fewest_slots(used, _dict_capacity), words) if used else 0
        waste = (self._keys_size(slots, words) - least) * owned
        entries = keys + self._layout.keys_indices + _index_bytes(slots)
        return Table(address, kind, keys, owned, slots, used, capacity, size, waste, entries, count, words)

    def _keys_size(self, slots: int, words: int) -> int:
        return self._layout.keys_indices + _index_bytes(slots) + 8 * words * _dict_capacity(slots)


class Prober:
    """Retraces the lookups of a random few of a table's keys, from the hashes that are stored with them."""

    def __init__(self, objects: Objects, classes: Classes, table: Table) -> None:
        self._objects, self._classes, self._table = objects, classes, table
        self._words = _array(objects.memory, table.entries, table.entry_count * table.entry_words, 8)
        self._key_at, self._hash_at = table.key_at, int(table.kind.is_set)
        if not table.kind.is_set:
            size = _index_bytes(table.slots)
            self._indices = _array(objects.memory, table.entries - size, table.slots, size // table.slots)

    def measure(self, effort: float) -> tuple[KeyType, Lookups]:
        """Raises Unreadable if the table has changed too much meanwhile."""
        if not self._table.used:
            return KeyType(NO_KEYS), Lookups()
        entries, probes, equals = self._draw(round(_KEYS * effort)), list[int](), list[int]()
        follow, allowance = self._follow_set if self._table.kind.is_set else self._follow_dict, _PROBES * effort
        for entry in entries:
            passed = list(follow(entry))
            probes.append(len(passed) + 1)
            equals.append(passed.count(entry.hash))
            if (allowance := allowance - len(passed)) < 0 and len(probes) >= _FEWEST_LOOKUPS:
                break
        if not probes:
            raise Unreadable
        varying = reduce(or_, (entry.hash ^ entries[0].hash for entry in entries))
        stuck = _ALL_BITS & ~varying if len(entries) >= FEWEST_FOR_STUCK_BITS else None
        lookups = Lookups(*self._mean(probes), max(probes), *self._mean(equals), stuck)
        return self._key_type(entries, equals), lookups

    def _key_type(self, entries: list[_Entry], equals: list[int]) -> KeyType:
        """The commonest, and of a mixture the one that collides."""
        if self._table.has_only_str_keys:
            return KeyType("str")
        votes = Counter[KeyType]()
        for entry, met in sorted(zip(entries, equals, strict=False), key=lambda pair: -pair[1])[:_TYPED_KEYS]:
            with contextlib.suppress(Unreadable):
                votes[self._classes.key_type(entry.key)] += 1 + met
        return max(votes, key=votes.__getitem__, default=KeyType(UNREAD_KEYS))

    def _mean(self, values: list[int]) -> tuple[float, float]:
        mean, count = fmean(values), len(values)
        variance = sum((value - mean) ** 2 for value in values) / max(count - 1, 1)
        return mean, variance / count * max(1 - count / self._table.used, 0)

    def _draw(self, wanted: int) -> list[_Entry]:
        """Entries in use, at random and in random order."""
        table, drawn = self._table, list[_Entry]()
        tries = 2 * wanted * table.entry_count // table.used
        if tries * _COST_OF_A_DRAW < table.entry_count:
            places = random.sample(range(table.entry_count), tries)
        else:
            places = list(self._places_in_use())
            places = random.sample(places, min(wanted, len(places)))
        for place in places:
            if key := self._words(place * table.entry_words + self._key_at):
                if table.has_only_str_keys:
                    hashed = self._objects.word(key + self._objects.layout.str_hash)
                else:
                    hashed = self._hash(place)
                drawn += [_Entry(place, key, hashed)] * (hashed != _DELETED)
            if len(drawn) == wanted:
                break
        return drawn

    def _places_in_use(self) -> Iterator[int]:
        table, width = self._table, self._table.entry_words
        for first in range(0, table.entry_count, _ENTRIES_AT_ONCE):
            places = range(first, min(first + _ENTRIES_AT_ONCE, table.entry_count))
            words = memoryview(self._objects.memory.read(table.entries + 8 * width * first, 8 * width * len(places)))
            keys, hashes = (words.cast("Q")[at::width] for at in (self._key_at, self._hash_at))
            kept = compress(places, map(_DELETED.__ne__, hashes)) if table.kind.is_set else places
            yield from (place for place in kept if keys[place - first]) if table.kind.is_set else compress(places, keys)

    def _hash(self, place: int) -> int:
        return self._words(place * self._table.entry_words + self._hash_at)

    def _starts(self, hashed: int) -> Iterator[int]:
        """The slots that a lookup jumps to. Once the hash is used up, they take in every slot."""
        mask = self._table.slots - 1
        slot = hashed & mask
        for _ in range(mask + 64):
            yield slot
            hashed >>= _PERTURB_SHIFT
            slot = (5 * slot + 1 + hashed) & mask
        raise Unreadable

    # Both yield the hash in each slot that is passed over on the way to an entry, or None if there is none to compare.

    def _follow_dict(self, entry: _Entry) -> Iterator[int | None]:
        table = self._table
        empty = (1 << 8 * _index_bytes(table.slots) // table.slots) - 1
        for slot in self._starts(entry.hash):
            if (place := self._indices(slot)) == entry.place:
                return
            if place == empty:
                raise Unreadable
            yield None if table.has_only_str_keys or place >= table.entry_count else self._hash(place)

    def _follow_set(self, entry: _Entry) -> Iterator[int | None]:
        for start in self._starts(entry.hash):
            for slot in range(start, start + 1 + _LINEAR_PROBES * (start + _LINEAR_PROBES < self._table.slots)):
                if slot == entry.place:
                    return
                if not self._words(2 * slot):
                    raise Unreadable
                yield self._hash(slot)


def _array(memory: Memory, address: int, count: int, width: int) -> Callable[[int], int]:
    """Unsigned integers by their index. A small array is copied at once."""
    if count * width > _READ_WHOLE:
        return lambda index: int.from_bytes(memory.read(address + index * width, width), "little")
    data = memoryview(memory.read(address, count * width))
    return (
        data if width == 1 else data.cast("H") if width == 2 else data.cast("I") if width == 4 else data.cast("Q")
    ).__getitem__


def _index_bytes(slots: int) -> int:
    return slots * (1 if slots < 1 << 8 else 2 if slots < 1 << 16 else 4 if slots < 1 << 32 else 8)


def _dict_capacity(slots: int) -> int:
    return 2 * slots // 3


def _set_capacity(slots: int) -> int:
    return (3 * (slots - 1) - 1) // 5


def _fewest_slots(entries: int, capacity: Callable[[int], int]) -> int:
    slots = max(1 << entries.bit_length(), _FEWEST_SLOTS)
    return slots if capacity(slots) >= entries else 2 * slots
