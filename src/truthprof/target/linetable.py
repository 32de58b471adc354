"""Decodes co_linetable, whose format is the same from 3.11 to 3.15 (InternalDocs/code_objects.md)."""

import bisect
import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

_ONE_LINE, _NO_COLUMNS, _LONG, _NO_LOCATION = 10, 13, 14, 15
_LARGEST_NUMBER_BITS = 30


class Position(NamedTuple):
    """As in `co_positions()`: columns are offsets into the line's UTF-8, and -1 where unknown."""

    line: int
    end_line: int
    column: int = -1
    end_column: int = -1


def position_of(linetable: bytes, first_line: int, instruction: int) -> Position:
    """An instruction that the compiler gave no line takes that of the one before it."""
    starts, positions = _decode(linetable, first_line)
    return positions[bisect.bisect_right(starts, instruction) - 1]


@functools.lru_cache(maxsize=128)
def _decode(linetable: bytes, line: int) -> tuple[list[int], list[Position]]:
    starts, positions = [-1], [Position(line, line)]
    data = iter(linetable)
    instruction = 0
    with contextlib.suppress(StopIteration):  # Garbage may end in the middle of an entry.
        for first in data:
            form = first >> 3 & 15
            if form < _ONE_LINE:
                second = next(data)
                column = form * 8 + (second >> 4 & 7)
                position = Position(line, line, column, column + (second & 15))
            elif form < _NO_COLUMNS:
                line += form - _ONE_LINE
                position = Position(line, line, next(data), next(data))
            elif form == _LONG:
                line += _signed(data)
                position = Position(line, line + _unsigned(data), _unsigned(data) - 1, _unsigned(data) - 1)
            else:
                line += _signed(data) if form != _NO_LOCATION else 0
                position = Position(line, line)
            starts.append(instruction)
            # A module's first instruction is on line 0.
            positions.append(position if line > 0 else positions[0])
            instruction += (first & 7) + 1
    return starts, positions


def _unsigned(data: Iterator[int]) -> int:
    value = 0
    for shift in range(0, _LARGEST_NUMBER_BITS, 6):
        byte = next(data)
        value |= (byte & 63) << shift
        if not byte & 64:
            break
    return value


def _signed(data: Iterator[int]) -> int:
    value = _unsigned(data)
    return -(value >> 1) if value & 1 else value >> 1
