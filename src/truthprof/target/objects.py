"""Reads Python objects in another process. It never runs any of their code."""

import struct
from array import array
from collections.abc import Iterator

from truthprof.target.layout import Layout, record_at
from truthprof.target.memory import Memory, Unreadable, read_word

_CODECS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_COMPACT, _ASCII = 8, 16
_MAX_TEXT = 4096
_MAX_ATTRIBUTES = _MAX_KINDS = 4096
_MAX_ENTRIES = 100_000
GENERAL_KEYS = 0


class Objects:
    """Every method raises Unreadable if the address does not hold what it should."""

    def __init__(self, memory: Memory, layout: Layout) -> None:
        self.memory = memory
        self.layout = layout
        self._str = record_at((layout.object_size, "Q"), (layout.str_state, "I"))
        self._keys = record_at((layout.keys_index_bytes, "B"), (layout.keys_kind, "B"), (layout.keys_count, "Q"))
        self._attribute_places: dict[str, int] = {}
        self._kinds: dict[int, str] = {}

    def word(self, address: int) -> int:
        return read_word(self.memory, address)

    def words(self, address: int, count: int) -> list[int]:
        return memoryview(self.memory.read(address, 8 * count)).cast("Q").tolist()

    def members(self, record: struct.Struct, address: int) -> tuple[int, ...]:
        return record.unpack(self.memory.read(address, record.size))

    def length(self, address: int) -> int:
        return self.word(address + self.layout.object_size)

    def type_name(self, address: int) -> str:
        return self.class_name(self.word(address + self.layout.object_type))

    def class_name(self, kind: int) -> str:
        return (
            self.memory.read(self.word(kind + self.layout.type_name), 64).partition(b"\0")[0].decode(errors="replace")
        )

    def kind(self, address: int) -> str:
        """As `type_name`, in one read. It may be wrong about a class that has been freed."""
        kind = self.word(address + self.layout.object_type)
        if kind not in self._kinds:
            if len(self._kinds) >= _MAX_KINDS:
                self._kinds.clear()
            self._kinds[kind] = self.type_name(address)
        return self._kinds[kind]

    def scattered(self, addresses: list[int]) -> list[int]:
        """The word at each, up to the first that is not mapped."""
        spans = array("Q", [8]) * (2 * len(addresses))
        try:
            spans[::2] = array("Q", addresses)
        except OverflowError:  # They come from the target, and may be garbage.
            raise Unreadable from None
        return self.memory.gather(spans.tobytes(), 8 * len(addresses)).cast("Q").tolist() if addresses else []

    def text(self, address: int) -> str:
        return self.text_and_storage(address)[0]

    def text_and_storage(self, address: int, longest: int = _MAX_TEXT) -> tuple[str, tuple[int, bytes]]:
        """A str, cut at `longest` characters, with the address and the bytes of its characters."""
        length, state = self.members(self._str, address)
        state >>= self.layout.str_kind_shift
        width = state & 7
        if width not in _CODECS:
            raise Unreadable
        if not state & _COMPACT:  # An instance of a subclass, such as a StrEnum.
            start = self.word(address + self.layout.str_compact_data)
        else:
            start = address + (self.layout.str_ascii_data if state & _ASCII else self.layout.str_compact_data)
        data = self.memory.read(start, min(length, longest) * width)
        try:
            return data.decode(_CODECS[width], "surrogatepass"), (start, data)
        except UnicodeDecodeError:
            raise Unreadable from None

    def bytes_value(self, address: int) -> bytes:
        return self.memory.read(address + self.layout.bytes_data, self.length(address))

    def dict_items(self, address: int, limit: int) -> Iterator[tuple[int, int]]:
        """The addresses of the keys and values among the first `limit` entries."""
        keys, values = (self.word(address + at) for at in (self.layout.dict_keys, self.layout.dict_values))
        return ((key, value) for key, value in self._entries(keys, values, limit) if value)

    def look_up(self, mapping: int, name: str) -> int:
        """The address of a dict's value for a str, or 0."""
        items = list(self.dict_items(mapping, _MAX_ENTRIES))
        lengths = self.scattered([key + self.layout.object_size for key, _ in items])
        candidates = (item for item, length in zip(items, lengths, strict=False) if length == len(name))
        return next((value for key, value in candidates if self.text(key) == name), 0)

    def attribute(self, address: int, name: str) -> int:
        """The address of an attribute in the __dict__ of an instance of an ordinary class."""
        entries = self._entries(*self._instance_storage(address), _MAX_ATTRIBUTES)
        # Instances of a class share one order of keys, so the last place is nearly always right.
        for place in (self._attribute_places.get(name, 0), *range(len(entries))):
            if place < len(entries) and entries[place][1] and self.text(entries[place][0]) == name:
                self._attribute_places[name] = place
                return entries[place][1]
        raise Unreadable

    def _instance_storage(self, address: int) -> tuple[int, int]:
        """An instance's keys and values: in a dict if one has been made, else split with its class."""
        layout = self.layout
        slot = self.word(address + layout.object_dict)
        if slot and not slot & 1:
            return self.word(slot + layout.dict_keys), self.word(slot + layout.dict_values)
        kind = self.word(address + layout.object_type)
        if layout.minor == 11:
            values = self.word(address + layout.object_dict - 8)
        elif layout.minor == 12:
            values = slot + 1
        else:
            values = address + self.word(kind + layout.type_basic_size)
        return self.word(kind + layout.type_keys), values

    def _entries(self, keys: int, values: int, limit: int) -> list[tuple[int, int]]:
        index_bits, kind, count = self.members(self._keys, keys)
        count = min(count, limit)
        width = 3 if kind == GENERAL_KEYS else 2  # General entries start with a hash.
        words = self.words(keys + self.layout.keys_indices + (1 << index_bits), count * width)
        held = self.words(values + self.layout.values_items, count) if values else words[width - 1 :: width]
        return list(zip(words[width - 2 :: width], held, strict=True))
