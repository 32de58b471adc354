"""Points the references that a process's libraries have to the allocator at the hook instead."""

import contextlib
import struct
from collections.abc import Iterator
from itertools import compress, count
from typing import NamedTuple

from truthprof.target.memory import WORD, Memory, Unreadable, read_word, write_memory

_HOOK, _SYMBOL = struct.Struct("16sQQ"), struct.Struct("IBBHQQ")
_MOST_LIBRARIES, _MOST_TAGS = 10_000, 200
# Tags of the dynamic section, as in elf.h.
_PLT_SIZE, _STRINGS, _SYMBOLS, _RELA, _RELA_SIZE, _STRINGS_SIZE, _PLT, _RELATIVES = 2, 5, 6, 7, 8, 10, 23, 0x6FFFFFF9
#: The relocations that store a function's address, on x86-64 and on aarch64. A jump slot may be filled only when used.
_JUMP_SLOTS, _ADDRESSES = {7, 1026}, {1, 6, 257, 1025}
_ALIASES = {"mmap64": "mmap"}


class _Library(NamedTuple):
    """As `struct link_map`."""

    base: int
    name: int
    dynamic: int
    next: int
    previous: int


class _Reference(NamedTuple):
    name: str
    slot: int
    may_be_lazy: bool
    defined_here: bool


class Linkage:
    def __init__(self, pid: int, memory: Memory, hook_library: int, table: int, inherited: bool) -> None:
        """`hook_library` is the address of the hook's link map, and `table` that of its `hooks`."""
        self._pid, self._memory, self._own = pid, memory, hook_library
        self._hooks: dict[str, int] = {}
        places = {}
        for place in count(table, _HOOK.size):
            name, hook, _ = _HOOK.unpack(memory.read(place, _HOOK.size))
            if not hook:
                break
            name = name.rstrip(b"\0").decode()
            self._hooks[name], places[name] = hook, place + _HOOK.size - WORD.size
        # The hook's own references were bound as it loaded, to whichever allocator the process uses.
        references = self._references(self._library(hook_library))
        self._real = {reference.name: read_word(memory, reference.slot) for reference in references}
        write_memory(pid, {places[name]: WORD.pack(real) for name, real in self._real.items()})
        self._done = {(at, library.base) for at, library in self._libraries() if inherited or at == hook_library}
        self._last: tuple[int, _Library] | None = None

    def update(self) -> None:
        """Costs one read while no library has been loaded."""
        with contextlib.suppress(Unreadable):  # Another thread is changing the list. The next call will do.
            if self._last and self._library(self._last[0]) == self._last[1]:
                return
            libraries, changes, complete = dict(self._libraries()), dict[int, int](), True
            self._done &= {(address, library.base) for address, library in libraries.items()}
            for address, library in libraries.items():
                if (address, library.base) not in self._done:
                    if (found := self._changes(library)) is None:
                        complete = False
                    else:
                        changes |= found
                        self._done.add((address, library.base))
            write_memory(self._pid, {slot: WORD.pack(hook) for slot, hook in changes.items()})
            self._last = libraries.popitem() if complete else None

    def _changes(self, library: _Library) -> dict[int, int] | None:
        """None while the loader is still relocating it."""
        changes = {}
        for name, slot, may_be_lazy, defined_here in self._references(library):
            value, real = read_word(self._memory, slot), self._real.get(name)
            if may_be_lazy and library.base and value < library.dynamic - library.base:
                return None
            # A slot that is not bound yet leads back into its own library.
            lazy = may_be_lazy and library.base <= value < library.dynamic
            its_own = defined_here and real is not None and not library.base <= real < library.dynamic
            if real and (value == real or (lazy and not its_own)):
                changes[slot] = self._hooks[name]
        return changes

    def _library(self, address: int) -> _Library:
        return _Library(*memoryview(self._memory.read(address, 40)).cast("Q"))

    def _libraries(self) -> Iterator[tuple[int, _Library]]:
        address = self._own
        for _ in range(_MOST_LIBRARIES):
            if not (previous := self._library(address).previous):
                break
            address = previous
        for _ in range(_MOST_LIBRARIES):
            yield address, (library := self._library(address))
            if not (address := library.next):
                return

    def _references(self, library: _Library) -> Iterator[_Reference]:
        tags = self._tags(library)

        def read(tag: int, size: int, skip: int = 0) -> memoryview:
            # glibc turns most of these offsets into addresses.
            start = tags[tag] + library.base * (tags[tag] < library.base)
            return memoryview(self._memory.read(start + skip, size - skip))

        tables = [(_RELA, _RELA_SIZE, 24 * tags.get(_RELATIVES, 0)), (_PLT, _PLT_SIZE, 0)]
        relocations = [read(tag, tags[size], skip).cast("Q") for tag, size, skip in tables if tags.get(size, 0) > skip]
        if not relocations:
            return
        strings = bytes(read(_STRINGS, tags[_STRINGS_SIZE]))
        names = {at: name for name in [*self._hooks, *_ALIASES] for at in _places(name.encode() + b"\0", strings)}
        symbols = read(_SYMBOLS, _SYMBOL.size * (1 + (max(max(table[1::3]) for table in relocations) >> 32)))
        wanted = set(compress(count(), map(names.__contains__, symbols.cast("I")[:: _SYMBOL.size // 4])))
        for table in relocations:
            for place in compress(count(0, 3), map(wanted.__contains__, table.cast("B").cast("I")[3::6])):
                offset, info, addend = table[place : place + 3]
                name, _, _, section, _, _ = _SYMBOL.unpack_from(symbols, _SYMBOL.size * (info >> 32))
                if (kind := info & 0xFFFFFFFF) in _JUMP_SLOTS | _ADDRESSES and not addend:
                    function = _ALIASES.get(names[name], names[name])
                    yield _Reference(function, library.base + offset, kind in _JUMP_SLOTS, bool(section))

    def _tags(self, library: _Library) -> dict[int, int]:
        tags = {}
        for address in range(library.dynamic, library.dynamic + 16 * _MOST_TAGS, 16):
            tag, value = memoryview(self._memory.read(address, 16)).cast("Q")
            if not tag:
                break
            tags[tag] = value
        return tags


def _places(name: bytes, strings: bytes) -> Iterator[int]:
    """A linker may store a name as the tail of a longer one."""
    at = -1
    while (at := strings.find(name, at + 1)) >= 0:
        yield at
