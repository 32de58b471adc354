"""Reads the ELF libraries that a process has loaded, from its memory."""

import struct
from collections.abc import Collection, Iterator
from itertools import compress, count
from typing import NamedTuple

from truthprof.target.memory import Memory, Unreadable

_SYMBOL, _RELOCATION_SIZE = struct.Struct("IBBHQQ"), 24
_MOST_LIBRARIES, _MOST_TAGS = 10_000, 200
# Tags of the dynamic section, as in elf.h.
_PLT_SIZE, _STRINGS, _SYMBOLS, _RELA, _RELA_SIZE, _STRINGS_SIZE, _PLT, _RELATIVES = 2, 5, 6, 7, 8, 10, 23, 0x6FFFFFF9
#: The relocations that store a function's address, on x86-64 and on aarch64. A jump slot may be filled only when used.
_JUMP_SLOTS, _ADDRESSES = {7, 1026}, {1, 6, 257, 1025}


class Library(NamedTuple):
    """As `struct link_map`."""

    base: int
    name: int
    dynamic: int
    next: int
    previous: int


class Reference(NamedTuple):
    name: str
    slot: int
    may_be_lazy: bool
    defined_here: bool


def library_at(memory: Memory, address: int) -> Library:
    return Library(*memoryview(memory.read(address, 40)).cast("Q"))


def libraries_with(memory: Memory, address: int) -> Iterator[tuple[int, Library]]:
    """All of the list that has the one at this address."""
    for _ in range(_MOST_LIBRARIES):
        if not (previous := library_at(memory, address).previous):
            break
        address = previous
    for _ in range(_MOST_LIBRARIES):
        yield address, (library := library_at(memory, address))
        if not (address := library.next):
            return


def references(memory: Memory, library: Library, functions: Collection[str]) -> Iterator[Reference]:
    tags = _tags(memory, library)

    def read(tag: int, size: int, skip: int = 0) -> memoryview:
        if tag not in tags:
            raise Unreadable
        # glibc turns most of these offsets into addresses.
        start = tags[tag] + library.base * (tags[tag] < library.base)
        return memoryview(memory.read(start + skip, size - skip))

    tables = [
        (_RELA, tags.get(_RELA_SIZE, 0), _RELOCATION_SIZE * tags.get(_RELATIVES, 0)),
        (_PLT, tags.get(_PLT_SIZE, 0), 0),
    ]
    if any(size % _RELOCATION_SIZE for _, size, _ in tables):
        raise Unreadable
    relocations = [read(tag, size, skip).cast("Q") for tag, size, skip in tables if size > skip]
    if not relocations:
        return
    strings = bytes(read(_STRINGS, tags.get(_STRINGS_SIZE, 0)))
    names = {at: name for name in functions for at in _places(name.encode() + b"\0", strings)}
    symbols = read(_SYMBOLS, _SYMBOL.size * (1 + (max(max(table[1::3]) for table in relocations) >> 32)))
    wanted = set(compress(count(), map(names.__contains__, symbols.cast("I")[:: _SYMBOL.size // 4])))
    for table in relocations:
        for place in compress(count(0, 3), map(wanted.__contains__, table.cast("B").cast("I")[3::6])):
            offset, info, addend = table[place : place + 3]
            name, _, _, section, _, _ = _SYMBOL.unpack_from(symbols, _SYMBOL.size * (info >> 32))
            if (kind := info & 0xFFFFFFFF) in _JUMP_SLOTS | _ADDRESSES and not addend:
                yield Reference(names[name], library.base + offset, kind in _JUMP_SLOTS, bool(section))


def _tags(memory: Memory, library: Library) -> dict[int, int]:
    tags = {}
    for address in range(library.dynamic, library.dynamic + 16 * _MOST_TAGS, 16):
        tag, value = memoryview(memory.read(address, 16)).cast("Q")
        if not tag:
            break
        tags[tag] = value
    return tags


def _places(name: bytes, strings: bytes) -> Iterator[int]:
    """A linker may store a name as the tail of a longer one."""
    at = -1
    while (at := strings.find(name, at + 1)) >= 0:
        yield at
