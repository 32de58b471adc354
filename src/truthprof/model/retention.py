"""Tells leaks from memory that is merely in use, and finds memory that is hardly used at all."""

import numpy as np

from truthprof.model.arrays import Flags, Floats, Ids, sum_by
from truthprof.model.profile import NO_BLOCK, Profile
from truthprof.model.statistics import event_margins
from truthprof.model.vocabulary import ALLOC, LIVE

SHORT_LIFE = 0.01
_PARTS = 4
#: In each part of the run, a leak gains at least this share of what steady growth would.
_STEADY = 0.3
_LEAST_LEAK = 1e6


def leaking(profile: Profile, line: Ids) -> Flags:
    """Given each row's line, the rows that are still held by lines that have grown throughout.

    What is loaded once stops growing, and a bounded cache levels off. The first part of the run is left to start-up.
    """
    samples, heap = profile.samples, profile.heap
    rows = np.flatnonzero((samples.block != NO_BLOCK) & (line >= 0))
    found = np.zeros(len(samples), bool)
    if not len(rows):
        return found
    lines, block, live = line[rows], samples.block[rows], samples.weights[LIVE][rows]
    began, ended = float(samples.start[rows].min()), profile.origin + profile.elapsed
    ended = min(ended, float(heap.end.max(initial=0)))
    moments = np.linspace(began, ended, _PARTS + 1)[1:-1]
    held: Floats = np.array(
        [*(sum_by(lines, heap.held_at(moment)[block], 0) for moment in moments), sum_by(lines, live, 0)]
    )
    gains, final = np.diff(held, axis=0), held[-1]
    squares = sum_by(lines, live**2 * (1 - samples.chance[rows]), 0)
    below, _ = event_margins(np.array([final, squares]), profile.gaps[LIVE])
    leaks = (gains > _STEADY * final / _PARTS).all(axis=0) & (final - below > _LEAST_LEAK)
    found[rows] = leaks[lines] & (live > 0)
    return found


def short_lived(profile: Profile) -> Flags:
    """The rows of blocks that were freed within SHORT_LIFE."""
    heap, samples = profile.heap, profile.samples
    life = sum_by(heap.block, np.where(heap.lasted, np.inf, heap.end - heap.start), len(heap.chance) + 1)
    brief: Flags = (life < SHORT_LIFE)[samples.block] & (samples.weights[ALLOC] > 0)
    return brief
