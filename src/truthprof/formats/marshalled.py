"""Reads the plain data in Python's marshal format. `marshal` itself is not safe on files from elsewhere."""

import struct
from typing import Any

from truthprof.formats.source import Unreadable

_REMEMBER = 0x80
_DEEPEST = 8
_END = object()
_CONSTANTS = {"N": None, "T": True, "F": False, "0": _END}
_BYTE, _INT, _DOUBLE = map(struct.Struct, ["<B", "<i", "<d"])
_LONGEST_TUPLE = _MOST_DIGITS = 8
_CUT_SHORT = "it is truncated"


def parse(data: bytes) -> Any:
    try:
        return _Parser(data).value(0)
    except (struct.error, IndexError):
        raise Unreadable(_CUT_SHORT) from None


def _is_flat(value: Any) -> bool:
    return not isinstance(value, dict) and not (isinstance(value, tuple) and {dict, tuple} & set(map(type, value)))


class _Parser:
    def __init__(self, data: bytes) -> None:
        self._data, self._place = data, 0
        self._remembered: list[Any] = []

    def value(self, depth: int) -> Any:
        if depth > _DEEPEST:
            raise Unreadable("it is nested too deeply")
        code = self._data[self._place]
        self._place += 1
        kind = chr(code & ~_REMEMBER)
        if kind == "r":
            index = self._number(_INT)
            if not 0 <= index < len(self._remembered) or self._remembered[index] is _END:
                raise Unreadable("it refers to itself, or to a table that it has already used")
            return self._remembered[index]
        if not code & _REMEMBER:
            return self._fresh(kind, depth)
        slot = len(self._remembered)
        self._remembered.append(_END)
        value = self._fresh(kind, depth)
        if _is_flat(value):  # Sharing anything larger would let a small file stand for a vast one.
            self._remembered[slot] = value
        return value

    def _fresh(self, kind: str, depth: int) -> Any:
        if kind in "gi":
            return self._number(_DOUBLE if kind == "g" else _INT)
        if kind in "()":
            if not 0 <= (length := self._number(_BYTE if kind == ")" else _INT)) <= _LONGEST_TUPLE:
                raise Unreadable(f"it has a tuple of {length} items")
            return tuple([self.value(depth + 1) for _ in range(length)])
        if kind in "zZaAut":
            return self._take(self._number(_BYTE if kind in "zZ" else _INT)).decode(errors="backslashreplace")
        if kind == "{":
            table = {}
            while (key := self.value(depth + 1)) is not _END:
                if not _is_flat(key):
                    raise Unreadable("a key is not a function")
                table[key] = self.value(depth + 1)
            return table
        if kind == "l" and 0 <= (digits := self._number(_INT)) <= _MOST_DIGITS:
            return sum(int.from_bytes(self._take(2), "little") << 15 * place for place in range(digits))
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        raise Unreadable(f"it holds something other than plain data (type {kind!r})")

    def _number(self, layout: struct.Struct) -> Any:
        self._place += layout.size
        return layout.unpack_from(self._data, self._place - layout.size)[0]

    def _take(self, length: int) -> bytes:
        if not 0 <= length <= len(self._data) - self._place:
            raise Unreadable(_CUT_SHORT)
        self._place += length
        return self._data[self._place - length : self._place]
