"""Adds sampled tables up, with intervals."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple, TypeVar

import numpy as np

from truthprof.model.arrays import Floats
from truthprof.model.hash_tables import SampledTable
from truthprof.model.statistics import Estimate, event_margins, student

Key = TypeVar("Key", bound=Hashable)
_MANY = 100


class TableGroup(NamedTuple):
    tables: Estimate
    entries: Estimate
    capacity: Estimate
    size: Estimate
    waste: Estimate
    #: Means over all keys. None if there are none.
    probes: Estimate | None
    equals: Estimate | None
    longest: int
    #: Those that are stuck in each table that has enough keys to tell.
    stuck_bits: int | None


def grouped(tables: Iterable[SampledTable], key: Callable[[SampledTable], Key]) -> dict[Key, list[SampledTable]]:
    """The most bytes first."""
    groups = defaultdict[Key, list[SampledTable]](list)
    for table in tables:
        groups[key(table)].append(table)
    return dict(sorted(groups.items(), key=lambda item: -sum(table.size / table.chance for table in item[1])))


def add_up(tables: Sequence[SampledTable], gap: float) -> TableGroup:
    """`gap` is the most bytes that one sampled table stands for."""
    chance, entries, capacity, size, waste = (
        np.array([(t.chance, t.entries, t.capacity, t.size, t.waste) for t in tables], float).reshape(-1, 5).T
    )
    # Tables are sampled by their bytes, so one that was missed would have stood for `gap` bytes of its like.
    counts = (
        _total(values, chance, gap * _ratio(values / chance, size / chance))
        for values in (chance**0, entries, capacity)
    )
    lookups = [table.lookups for table in tables]
    keys = entries * [found.probes > 0 for found in lookups]
    probes = _mean(np.array([(found.probes, found.probes_variance) for found in lookups]), keys, chance, 1)
    equals = _mean(np.array([(found.equals, found.equals_variance) for found in lookups]), keys, chance, 0)
    stuck = [found.stuck_bits for found in lookups if found.stuck_bits is not None]
    number, used, room = counts
    return TableGroup(
        number,
        used,
        room,
        _total(size, chance, gap),
        _total(waste, chance, gap),
        probes,
        equals,
        max((found.longest for found in lookups), default=0),
        reduce(and_, stuck) if stuck else None,
    )


def _ratio(part: Floats, whole: Floats) -> float:
    return float(part.sum() / (whole.sum() or 1))


def _total(values: Floats, chance: Floats, gap: float) -> Estimate:
    weights = values / chance
    return _estimate(weights.sum(), (weights**2 * (1 - chance)).sum(), gap, values.sum())


def _mean(means: Floats, keys: Floats, chance: Floats, least: float) -> Estimate | None:
    """Chance chose the tables, and then the keys in each."""
    if not keys.any():
        return None
    (mean, variance), share = means.T, keys / chance / (keys / chance).sum()
    value = share @ mean
    # The spread between tables is itself estimated, often from a handful.
    count = min(max(int(np.count_nonzero(keys)), 2), _MANY)
    widening = count / (count - 1) * (student(0.975, count - 1) / student(0.975, _MANY)) ** 2
    return _estimate(value, share**2 @ (widening * (1 - chance) * (mean - value) ** 2 + chance * variance), 0, least)


def _estimate(value: float, variance: float, gap: float, least: float) -> Estimate:
    # What was missed may have had the least chance of any. What was seen had its own.
    below = event_margins(np.array([value, variance]), min(gap, variance / (value or 1)))[0]
    above = event_margins(np.array([value, variance]), gap)[1]
    return Estimate(float(value), min(max(float(value - below), float(least)), float(value)), float(value + above))
