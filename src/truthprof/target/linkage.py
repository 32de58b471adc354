"""Points the references that a process's libraries have to the allocator at the hook instead."""

import contextlib
import struct
from collections.abc import Iterator
from itertools import count

from truthprof.target.elf import Library, Reference, libraries_with, library_at, references
from truthprof.target.memory import WORD, Memory, Unreadable, read_word, write_memory

_HOOK = struct.Struct("16sQQ")
_ALIASES = {"mmap64": "mmap"}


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
        own = self._references(library_at(memory, hook_library))
        self._real = {reference.name: read_word(memory, reference.slot) for reference in own}
        write_memory(pid, {places[name]: WORD.pack(real) for name, real in self._real.items()})
        libraries = libraries_with(memory, hook_library)
        self._done = {(at, library.base) for at, library in libraries if inherited or at == hook_library}
        self._last: tuple[int, Library] | None = None

    def update(self) -> None:
        """Costs one read while no library has been loaded."""
        with contextlib.suppress(Unreadable):  # Another thread is changing the list. The next call will do.
            if self._last and library_at(self._memory, self._last[0]) == self._last[1]:
                return
            libraries, changes, complete = dict(libraries_with(self._memory, self._own)), dict[int, int](), True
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

    def _changes(self, library: Library) -> dict[int, int] | None:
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

    def _references(self, library: Library) -> Iterator[Reference]:
        for reference in references(self._memory, library, [*self._hooks, *_ALIASES]):
            yield reference._replace(name=_ALIASES.get(reference.name, reference.name))
