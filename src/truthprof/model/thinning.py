"""Lets a few items stand for many, without bias and with each group's total kept."""

import numpy as np

from truthprof.model.arrays import Floats, Ids, sum_by


def thin(group: Ids, weight: Floats, position: Floats, budget: int) -> tuple[Ids, Ids]:
    """Shares the items out among slots: `budget` of them by weight, and one more for each group.

    Returns each item's slot, and for each slot one of its items, drawn in proportion to weight. A slot holds items of
    one group that lie close together in `position`, which runs from 0 to 1. Every weight must be above zero.
    """
    totals = sum_by(group, weight, 0)
    counts = np.ceil(totals * (budget / totals.sum())).astype(np.int64)
    slot = (position.clip(0, 1 - 1e-9) * counts[group]).astype(np.int64)
    slot += (np.cumsum(counts) - counts)[group]
    # Of exponential waits at these rates, each is the shortest with a chance in proportion to its rate.
    wait = np.random.default_rng(0).standard_exponential(len(weight))
    wait /= weight
    shortest = np.full(counts.sum(), np.inf)
    np.minimum.at(shortest, slot, wait)
    winners = np.flatnonzero(wait == shortest[slot])
    used, first = np.unique(slot[winners], return_index=True)
    number = np.zeros(len(shortest), np.int64)
    number[used] = np.arange(len(used))
    return number[slot], winners[first]
