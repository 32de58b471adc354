"""Puts wires into compiled code, for code that has no source or that would be too dear to compile again.

A wire is a constant, and the code that trips it is `wire in wire`. That needs no name, and it does no harm in a copy
of the code that is marshalled or pickled, in which the wire has become empty bytes.
"""

import opcode
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate
from re import compile as pattern
from types import CodeType
from typing import Any

#: A function's qualified name, its file and its first line.
Name = tuple[str, str, int]
#: Where a probe leaves the function that makes a wire from its kind and name.
MAKER = "__truthprof_wire__"
#: The bits of co_flags that mark generators and coroutines.
SUSPENDS = 0x2A0

_OPS = opcode.opmap
_CACHE, _EXTENDED, _RESUME, _LOAD_CONST = (_OPS[name] for name in ("CACHE", "EXTENDED_ARG", "RESUME", "LOAD_CONST"))
_VERSION = sys.version_info[:2]
_START = bytes([_RESUME, 0, *[_CACHE, 0] * (_VERSION >= (3, 15))])
#: For a wire, and for the exception and its place beneath it.
_STACK = 4
_RETURNS = [_OPS[name] for name in ("RETURN_VALUE", "RETURN_CONST") if name in _OPS]
_JUMPS = pattern(b"[%s]" % b"".join(b"\\x%02x" % op for op in opcode.hasjrel if op < 256))
_BACKWARD = {op for name, op in _OPS.items() if "BACKWARD" in name or name == "END_ASYNC_FOR"}
_TEST = bytes([_OPS["CONTAINS_OP"], 0, *[_CACHE, 0] * (_VERSION >= (3, 13)), _OPS["POP_TOP"], 0])
_RERAISE_AT_ITS_LINE = bytes([_OPS["RERAISE"], 1])
_AFTER_A_YIELD = 3  # These bits of RESUME's argument.
# The forms of a line table's entries, as in InternalDocs/code_objects.md.
_ENTRY, _FIRST_NUMBER = pattern(rb"[\x80-\xff][\x00-\x7f]*"), pattern(rb"[\x40-\x7f]*[\x00-\x3f]")
_ONE_LINE, _NO_COLUMNS, _NO_LOCATION, _LONGEST_ENTRY = 10, 13, 15, 8


class Wire(bytearray):
    """Each has its own `__contains__`. If that is made of C callables, tripping it runs no Python."""

    __slots__ = ("__contains__", "kind", "name", "original")
    __hash__ = object.__hash__  # type: ignore[assignment]
    #: Of a wire at the end of a function: the code as it was without wires.
    original: CodeType

    def __init__(self, kind: str, name: Name, on_trip: Callable[["Wire"], object]) -> None:
        self.kind, self.name = kind, name
        self.lead_to(on_trip)

    def lead_to(self, on_trip: Callable[["Wire"], object]) -> None:
        self.__contains__ = on_trip  # type: ignore[assignment, method-assign]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        maker = f"getattr(__import__('sys'), {MAKER!r}, lambda *_: b'')"
        return eval, (f"{maker}({self.kind!r}, {self.name!r})", {})


#: What is tripped when a function starts, when it is sent a value, and however it ends. This is a plain tuple because
#: a named one is made by Python code, which would itself be wired.
Wires = tuple[Wire, Wire | None, Wire | None]


def name_of(code: CodeType) -> Name:
    return code.co_qualname, code.co_filename, code.co_firstlineno


def is_wired(code: CodeType) -> bool:
    return bool(constants := code.co_consts) and type(constants[-1]) is Wire


def spliced(code: CodeType, constants: tuple[Any, ...], wires: Wires) -> CodeType:
    """The code with these constants and wires. Each wire is on a line that is run anyway, so tracers see no change."""
    start, resume, end = wires
    units = code.co_code
    if (at := units.find(_START)) % 2:
        return code  # No compiler made this.
    if resume is None and end is None and not code.co_flags & SUSPENDS:
        return _with_start(code, (*constants, start), at + len(_START))
    edit, body = _Edit(code, constants), at // 2
    edit.after(body, edit.trip(start))
    yields = [unit for unit in edit.find(_RESUME) if edit.argument(unit) & _AFTER_A_YIELD]
    if resume is not None:
        trip = edit.trip(resume)
        for unit in yields:
            edit.after(unit, trip)
    if end is not None:
        end.original = code
        edit.at_every_end(edit.trip(end), body, yields)
    return edit.result()


def _with_start(code: CodeType, constants: tuple[Any, ...], at: int) -> CodeType:
    """The usual case, which decides how long imports take. No jump or handler reaches back to the start."""
    units, table, trip = code.co_code, code.co_exceptiontable, _trip(len(constants) - 1)
    more = len(trip) // 2
    if table:
        table = _write_handlers([(a + more, b + more, to + more, rest) for a, b, to, rest in _read_handlers(table)])
    return code.replace(
        co_code=units[:at] + trip + units[at:],
        co_consts=constants,
        co_stacksize=code.co_stacksize + _STACK,
        co_exceptiontable=table,
        co_linetable=_stretched(code.co_linetable, {at // 2: more}),
    )


@cache
def _trip(constant: int) -> bytes:
    return 2 * _instruction(_LOAD_CONST, constant) + _TEST


class _Edit:
    """Places are counted in the two-byte units of the original code."""

    def __init__(self, code: CodeType, constants: tuple[Any, ...]) -> None:
        self._code, self._constants = code, constants
        self._units = bytearray(code.co_code)
        self._ops = bytes(self._units[::2])
        self._handlers = _read_handlers(code.co_exceptiontable)
        #: What stands in the place of a unit, and how many more units are to share a unit's location.
        self._replaced: dict[int, bytes] = {}
        self._located: dict[int, int] = {}
        self._tail = b""

    def find(self, op: int) -> Iterator[int]:
        unit = -1
        while (unit := self._ops.find(op, unit + 1)) >= 0:
            yield unit

    def argument(self, unit: int) -> int:
        return self._units[2 * unit + 1]

    def trip(self, wire: Wire) -> bytes:
        self._constants += (wire,)
        return _trip(len(self._constants) - 1)

    def after(self, unit: int, added: bytes) -> None:
        """A jump to the next instruction passes over it."""
        following = self._following(unit)
        self._replaced[following - 1] = self._unit(following - 1) + added
        self._locate(following, len(added) // 2)

    def at_every_end(self, added: bytes, body: int, yields: list[int]) -> None:
        for unit in [self._first_prefix(unit) for op in _RETURNS for unit in self.find(op)]:
            self._replaced[unit] = added + self._unit(unit)
            self._locate(unit, len(added) // 2)
        self._tail, size = added + _RERAISE_AT_ITS_LINE, len(self._ops)
        covered = self._following(body)
        for start, end, _, _ in [*self._handlers, (size, size, 0, 0)]:
            if start > covered:
                self._handlers.append((covered, start, size, 1))  # With an empty stack, and the raising instruction.
            covered = max(covered, end)
        self._handlers.sort()
        # `close` does not enter a generator that is marked as having no handler.
        for unit in yields:
            if _VERSION == (3, 12):
                self._units[2 * unit - 1] += 1
            elif _VERSION > (3, 12):
                self._units[2 * unit + 1] &= _AFTER_A_YIELD

    def result(self) -> CodeType:
        moved = self._aim_jumps()
        for unit in sorted(self._replaced, reverse=True):
            self._units[2 * unit : 2 * unit + 2] = self._replaced[unit]
        handlers = [(moved(start), moved(end), moved(target), rest) for start, end, target, rest in self._handlers]
        return self._code.replace(
            co_code=bytes(self._units) + self._tail,
            co_consts=self._constants,
            co_stacksize=self._code.co_stacksize + _STACK,
            co_exceptiontable=_write_handlers(handlers),
            co_linetable=_stretched(self._code.co_linetable, self._located)
            + _entries(_NO_LOCATION, b"", len(self._tail) // 2),
        )

    def _aim_jumps(self) -> Callable[[int], int]:
        """A jump that grows too long gets another prefix, which may in turn lengthen others."""
        jumps = []
        for match in _JUMPS.finditer(self._ops):
            unit = match.start()
            first, source = self._first_prefix(unit), self._following(unit)
            distance = int.from_bytes(self._units[2 * first + 1 : 2 * unit + 2 : 2])
            jumps.append((first, unit, source, source + (-distance if self._ops[unit] in _BACKWARD else distance)))
        while True:
            moved, settled = self._mover(), True
            for first, unit, source, target in jumps:
                width = moved(unit + 1) - moved(first)
                jump = _instruction(self._ops[unit], abs(moved(target) - moved(source)), width)
                kept = 2 * (unit - first)
                self._units[2 * first : 2 * unit + 2] = jump[: kept + 2]
                if len(jump) > kept + 2:
                    self._replaced[unit] = jump[kept:]
                    self._locate(unit, len(jump) // 2 - width)
                    settled &= len(jump) == 2 * width
            if settled:
                return moved

    def _mover(self) -> Callable[[int], int]:
        """Gives each unit's new place."""
        units = sorted(self._replaced)
        growth = [0, *accumulate([len(self._replaced[unit]) // 2 - 1 for unit in units])]
        return lambda unit: unit + growth[bisect_left(units, unit)]

    def _unit(self, unit: int) -> bytes:
        return bytes(self._units[2 * unit : 2 * unit + 2])

    def _locate(self, unit: int, count: int) -> None:
        self._located[unit] = self._located.get(unit, 0) + count

    def _first_prefix(self, unit: int) -> int:
        while self._ops[unit - 1] == _EXTENDED:
            unit -= 1
        return unit

    def _following(self, unit: int) -> int:
        unit += 1
        while unit < len(self._ops) and self._ops[unit] == _CACHE:
            unit += 1
        return unit


def _instruction(op: int, argument: int, least_units: int = 1) -> bytes:
    units = bytes([op, argument & 255])
    while (argument := argument >> 8) or len(units) < 2 * least_units:
        units = bytes([_EXTENDED, argument & 255]) + units
    return units


def _read_handlers(table: bytes) -> list[tuple[int, int, int, int]]:
    """For each range: its start, its end, its handler, and how the handler wants the stack."""
    numbers, value = [], 0
    for byte in table:
        value = value << 6 | byte & 63
        if not byte & 64:
            numbers.append(value)
            value = 0
    return [(numbers[at], numbers[at] + numbers[at + 1], *numbers[at + 2 : at + 4]) for at in range(0, len(numbers), 4)]  # type: ignore[misc]


def _write_handlers(handlers: list[tuple[int, int, int, int]]) -> bytes:
    table = bytearray()
    for start, end, target, rest in handlers:
        first = len(table)
        for value in (start, end - start, target, rest):
            if value > 63:
                table += bytes([value >> shift & 63 | 64 for shift in (24, 18, 12, 6) if value >> shift])
            table.append(value & 63)
        table[first] |= 128
    return bytes(table)


def _stretched(table: bytes, located: dict[int, int]) -> bytes:
    """The line table, with so many more units at the location of each of these."""
    waiting, copied, reached = sorted(located, reverse=True), 0, 0
    parts: list[bytes] = []
    for match in _ENTRY.finditer(table):
        reached += (table[match.start()] & 7) + 1
        while waiting and waiting[-1] < reached:
            form, rest = match[0][0] >> 3 & 15, match[0][1:]
            # Lines are differences, and so a repetition differs by none.
            if _ONE_LINE <= form < _NO_COLUMNS:
                form = _ONE_LINE
            elif _NO_COLUMNS <= form < _NO_LOCATION:
                rest = _FIRST_NUMBER.sub(b"\0", rest, 1)
            parts += table[copied : match.end()], _entries(form, rest, located[waiting.pop()])
            copied = match.end()
        if not waiting:
            break
    return b"".join(parts) + table[copied:]


def _entries(form: int, rest: bytes, units: int) -> bytes:
    entries = b""
    while units > 0:
        entries += bytes([128 | form << 3 | min(units, _LONGEST_ENTRY) - 1]) + rest
        units -= _LONGEST_ENTRY
    return entries
