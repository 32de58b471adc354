"""Names the code that frames run. Addresses are reused, so what is cached gets checked again."""

import time
from collections.abc import Iterable

from truthprof.model.vocabulary import UNREAD
from truthprof.target.layout import record_at
from truthprof.target.memory import SPAN, Unreadable
from truthprof.target.objects import Objects

#: A place in the code: qualified name, file, first line, line table, index of the instruction, and whether it is a
#: coroutine's.
#: A plain tuple, because thousands cross to the writer each second.
Site = tuple[str, str, int, bytes, int, bool]


def marker(name: str, file: str = "") -> Site:
    """A frame that is not Python's."""
    return name, file, 0, b"", 0, False


UNREAD_SITE = marker(UNREAD)
TAG_BITS = 3  # From 3.14 on, frames keep flags in the low bits of their references.

# Code is trusted between checks only once it has lived for many times the gap between them.
_SHORTEST_GAP, _LONGEST_GAP, _GAPS_TO_SETTLE = 10_000_000, 100_000_000, 24
_MAX_CACHED_BYTES = 8 << 20
_BYTES_PER_CODE = 2000
_MAX_GUARDED_TABLE = 256
_MAX_THREAD_COPIES = 1 << 16
#: The code that CPython puts under a specialised call of `__init__` hides by having its entry beyond its end.
_ENTRY_OF_SHIMS = 4
_VARIADIC, _AWAITS = 0x0C, 0x280  # Bits of co_flags.


class Code(dict[int, Site | None]):
    """One code object: maps an instruction's address to its site, or to None for a frame still being pushed."""

    __slots__ = (
        "_awaits", "_entry", "_facts", "_handlers", "_handlers_at", "_objects", "_size", "_stack_size", "address",
        "argument_count", "expected", "file", "found_at", "function", "locals_count", "spans",
    )  # fmt: skip

    def __init__(self, objects: Objects, address: int) -> None:
        layout = objects.layout
        header = objects.memory.read(address, layout.code_bytecode)

        def member(offset: int, size: int = 8) -> int:
            return int.from_bytes(header[offset : offset + size], "little")

        function, function_guard = objects.text_and_storage(member(layout.code_qualname))
        file, file_guard = objects.text_and_storage(member(layout.code_file))
        linetable = objects.bytes_value(member(layout.code_linetable))
        self._facts = function, file, member(layout.code_first_line, 4), linetable
        self.function, self.file, self.address = function, file, address
        self._objects, flags = objects, member(layout.code_flags, 4)
        self._awaits = bool(flags & _AWAITS)
        # The count of keyword-only arguments is two members after that of the others.
        self.argument_count = (
            sum(member(layout.code_argument_count + at, 4) for at in (0, 8)) + (flags & _VARIADIC).bit_count()
        )
        self.locals_count, self._stack_size = member(layout.code_locals_count, 4), member(layout.code_stack_size, 4)
        self._handlers_at = member(layout.code_exceptions)
        self._handlers: list[tuple[int, int, int]] | None = None
        self._size = 2 * member(layout.object_size)
        self._entry = member(layout.code_first_traceable, 4)
        if self._entry > max(self._size // 2 - 1, _ENTRY_OF_SHIMS):  # Every frame would look as if it had not started.
            raise Unreadable
        self.found_at = time.monotonic_ns()

        # These members never change, and from 3.12 on they include a serial number.
        guards = [(address + layout.code_first_line, header[layout.code_first_line : layout.code_linetable + 8])]
        if layout.code_version is None:  # The strings of the next code object may be at the same addresses too.
            table_guard = member(layout.code_linetable) + layout.bytes_data, linetable[:_MAX_GUARDED_TABLE]
            guards += [function_guard, file_guard, table_guard]
        #: As long as these spans hold the `expected` bytes, the address holds the same code.
        self.spans = b"".join([SPAN.pack(start, len(data)) for start, data in guards])
        self.expected = b"".join([data for _, data in guards])

    def __missing__(self, instruction: int) -> Site | None:
        index = self._offset_of(instruction) >> 1
        site = self[instruction] = (*self._facts, index, self._awaits) if index >= self._entry else None
        return site

    def start(self) -> Site:
        return *self._facts, self._entry, self._awaits

    def stack_extent(self, instruction: int) -> tuple[int, int]:
        """How many slots of the value stack the enclosing statements hold there, and how many there are in all."""
        index = self._offset_of(instruction) >> 1
        if self._handlers is None:
            self._handlers = self._read_handlers()
        held = (depth for start, end, depth in self._handlers if start <= index < end)
        return next(held, 0), self._stack_size

    def _read_handlers(self) -> list[tuple[int, int, int]]:
        """co_exceptiontable (InternalDocs/exception_handling.md): four numbers to an entry, six bits to a byte."""
        numbers, value = [], 0
        for byte in self._objects.bytes_value(self._handlers_at):
            value = (value << 6 | byte & 63) & 0xFFFFFFFF
            if not byte & 64:
                numbers.append(value)
                value = 0
        entries = zip(numbers[::4], numbers[1::4], numbers[3::4], strict=False)
        return [(start, start + size, depth >> 1) for start, size, depth in entries]

    def footprint(self) -> int:
        return _BYTES_PER_CODE + len(self._facts[3])

    def _offset_of(self, instruction: int) -> int:
        objects, layout = self._objects, self._objects.layout
        # Before 3.13, a frame that has not started points just before its first instruction.
        if -2 <= (offset := instruction - self.address - layout.code_bytecode) < self._size:
            return offset
        if layout.code_thread_copies is not None:  # Free-threaded builds copy bytecode for each thread.
            copies = objects.word(self.address + layout.code_thread_copies)
            for start in objects.words(copies + 8, min(objects.word(copies), _MAX_THREAD_COPIES)):
                if 0 <= instruction - start < self._size:
                    return instruction - start
        raise Unreadable


class CodeCache(dict[int, Code]):
    """The code objects of one process, by the reference that frames hold."""

    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        #: Set once long-lived code has been replaced unnoticed. From then on, no check is ever skipped.
        self.volatile = False
        self._made_at = time.monotonic_ns()
        self._code_type = 0
        self._footprint = 0
        self._type_of = record_at((objects.layout.object_type, "Q"))

    def __missing__(self, reference: int) -> Code:
        address = reference & ~TAG_BITS
        (kind,) = self.objects.members(self._type_of, address)
        if kind != self._code_type:
            if self.objects.type_name(address) != "code":
                raise Unreadable
            self._code_type = kind
        code = Code(self.objects, address)
        self._footprint += code.footprint()
        if self._footprint > _MAX_CACHED_BYTES:
            self.clear()
            self._footprint = 0
        self[reference] = code
        return code

    def terms_of_trust(self, now: int) -> tuple[int, int]:
        """When a whole stack must next be checked, and before when code must have been found to be trusted."""
        gap = min(max((now - self._made_at) // (2 * _GAPS_TO_SETTLE), _SHORTEST_GAP), _LONGEST_GAP)
        return now + gap, now - _GAPS_TO_SETTLE * gap

    def drop_replaced(self, references: Iterable[int]) -> set[int]:
        """Forget, and return, those of the references whose address now holds something else."""
        replaced = {reference for reference in references if reference in self and not self.unchanged([reference])}
        for reference in replaced:
            self.forget(reference)
        return replaced

    def forget(self, reference: int) -> None:
        if reference in self:
            self._footprint -= self.pop(reference).footprint()

    def unchanged(self, references: Iterable[int]) -> bool:
        codes = [self[reference] for reference in references]
        expected = b"".join([code.expected for code in codes])
        spans = b"".join([code.spans for code in codes])
        return self.objects.memory.gather(spans, len(expected)).tobytes() == expected
