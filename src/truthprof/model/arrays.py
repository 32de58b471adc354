"""The kinds of column that the model is made of."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ids = NDArray[np.int64]
Flags = NDArray[np.bool_]


def sum_by(groups: Ids, values: Floats | Flags, count: int) -> Floats:
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def divide(numerator: Floats, denominator: Floats, otherwise: float = 0.0) -> Floats:
    result = np.full(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)), otherwise, np.float64)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result


def first_of_each(keys: Iterable[Hashable]) -> Ids:
    """For each key, the position at which it first occurs."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, place) for place, key in enumerate(keys)], np.int64)
