"""Charges each wait for a lock or the GIL to the samples of the thread that held it meanwhile."""

from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Floats, Ids, divide, sum_by
from truthprof.model.profile import Samples
from truthprof.model.stacks import NO_STACK


class Tenures(NamedTuple):
    """Who held what when. No two of one resource overlap."""

    resource: Ids
    thread: Ids
    start: Floats
    end: Floats


class Blame(NamedTuple):
    #: By row: the waiting that it caused, and the part of its own wait whose holder is not known.
    caused: Floats
    unexplained: Floats
    #: By row: for a wait, the stack of one who held it up.
    holder: Ids


def tenures_from(resource: Ids, thread: Ids, start: Floats, until: float) -> Tenures:
    """From the changes of holder. A thread of -1 stands for nobody."""
    order = np.lexsort((start, resource))
    resource, thread, start = resource[order], thread[order], start[order]
    end = np.where(np.diff(resource, append=-1) == 0, np.roll(start, -1), until)
    held = (thread >= 0) & (end > start)
    return Tenures(resource[held], thread[held], start[held], end[held])


def assign(samples: Samples, waiting: Floats, resource: Ids, tenures: Tenures) -> Blame:
    """`waiting` is each row's time in the wait, and `resource` what it waited for, or 0."""
    waits = np.flatnonzero((waiting > 0) & (resource > 0))
    holder = np.full(len(samples), NO_STACK)
    # Each resource, and each thread, gets a stretch of one axis to itself. Then one search serves them all.
    width = float((samples.start + samples.duration).max(initial=0)) + 1
    wanted = np.isin(tenures.resource, resource[waits])
    row, start, end = _pieces(samples, Tenures._make(column[wanted] for column in tenures), width)
    if not len(row):
        return Blame(np.zeros(len(samples)), waiting, holder)
    began = resource[waits] * width + samples.start[waits]
    ended = began + samples.duration[waits]
    caused = sum_by(row, _overlap(start, end, began, ended, divide(waiting[waits], ended - began)), len(samples))
    unexplained = waiting.copy()
    unexplained[waits] *= (1 - divide(_overlap(began, ended, start, end, np.ones(len(row))), ended - began)).clip(0, 1)
    unexplained[unexplained < 1e-4 * waiting] = 0
    instant = began + np.random.default_rng(0).random(len(waits)) * (ended - began)
    piece = np.searchsorted(start, instant, "right") - 1
    is_held, stack = (piece >= 0) & (instant <= end[piece]), samples.stack[row[piece]]
    holder[waits] = np.where(is_held, stack, NO_STACK)
    return Blame(np.where(caused > 1e-7, caused, 0), unexplained, holder)


def _pieces(samples: Samples, tenures: Tenures, width: float) -> tuple[Ids, Floats, Floats]:
    """The tenures, cut where the holder's rows change: each piece's row, and its ends on the axis of resources."""
    rows = np.flatnonzero(np.isin(samples.thread, tenures.thread) & (samples.observations > 0))
    starts = samples.thread[rows] * width + samples.start[rows]
    rows, starts = rows[order := np.argsort(starts)], starts[order]
    first = np.searchsorted(starts + samples.duration[rows], tenures.thread * width + tenures.start, "right")
    counts = np.maximum(np.searchsorted(starts, tenures.thread * width + tenures.end) - first, 0)
    tenure = np.repeat(np.arange(len(counts)), counts)
    row = rows[np.arange(len(tenure)) + (first - np.cumsum(counts) + counts)[tenure]]
    start = np.maximum(samples.start[row], tenures.start[tenure])
    sampled_until = samples.start[row] + samples.duration[row]
    held_until = np.minimum(sampled_until, tenures.end[tenure])
    end = np.maximum(held_until, start)
    return row, start + tenures.resource[tenure] * width, end + tenures.resource[tenure] * width


def _overlap(start: Floats, end: Floats, others_start: Floats, others_end: Floats, rates: Floats) -> Floats:
    """For each stretch, the integral over it of the others' rates."""
    edges, steps = np.append(others_start, others_end), np.append(rates, -rates)
    edges, steps = edges[order := np.argsort(edges)], steps[order]
    level = np.cumsum(steps)[:-1]
    running = np.append(0, np.cumsum(np.diff(edges) * level * (level > 1e-9)))
    overlap: Floats = np.interp(end, edges, running) - np.interp(start, edges, running)
    return overlap
