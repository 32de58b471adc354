"""The kinds of column that the model is made of."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ids = NDArray[np.int64]
Flags = NDArray[np.bool_]


def constant(value: float, count: int) -> NDArray[Any]:
    """A column that takes no memory."""
    return np.broadcast_to(np.float64(value) if isinstance(value, float) else np.int64(value), count)


def is_constant(column: NDArray[Any]) -> bool:
    return not any(column.strides) and len(column) > 0


def joined(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    filled = [column for column in columns if len(column)] or columns[:1]
    if all(is_constant(column) and column[0] == filled[0][0] for column in filled):
        return np.broadcast_to(filled[0][0], sum(map(len, filled)))
    return np.concatenate(filled) if len(filled) > 1 else filled[0]


def taken(column: NDArray[Any], rows: Ids) -> NDArray[Any]:
    return np.broadcast_to(column[0], len(rows)) if is_constant(column) else column[rows]


def sum_by(groups: Ids, values: Floats | Flags, count: int) -> Floats:
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def divide(numerator: Floats, denominator: Floats, otherwise: float = 0.0) -> Floats:
    result = np.full(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)), otherwise, np.float64)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result


def running_total(owner: Ids, level: Ids) -> Floats:
    """After each entry, the sum of every owner's latest level."""
    order = np.argsort(owner, kind="stable")
    change = np.empty_like(level)
    change[order] = level[order] - np.roll(level[order], 1) * (np.diff(owner[order], prepend=-1) == 0)
    return np.cumsum(change).astype(np.float64)


def grouped(columns: Sequence[Ids]) -> tuple[Ids, Ids]:
    """Rows that agree in all columns, of numbers from -1 up, are a group. Gives each row's, and each one's first."""
    key, size = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        width = int(column.max(initial=0)) + 2
        if size * width >= 1 << 63:
            key, size = np.unique(key, return_inverse=True)[1], len(key)
        key, size = key * width + column + 1, size * width
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    return group, first


def first_of_each(keys: Iterable[Hashable]) -> Ids:
    """For each key, the position at which it first occurs."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, place) for place, key in enumerate(keys)], np.int64)
