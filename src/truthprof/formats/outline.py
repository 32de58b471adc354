"""What every writer of whole stacks needs from a profile."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.model.arrays import Floats, Ids, sum_by
from truthprof.model.profile import Frame, Profile, Thread
from truthprof.model.transforms import merge_columns

#: Deeper stacks keep this many frames at each end. Otherwise the output grows with the square of the depth.
_KEPT_AT_EACH_END = 1024
_SHORTEST_GAP = 2e-6


class Track(NamedTuple):
    """One thread's stacks in order. Each lasts as long as it weighs, so that a timeline keeps the totals."""

    thread: Thread
    stack: Ids
    start: Floats
    weight: Floats


class Outline:
    def __init__(self, profile: Profile) -> None:
        self.profile = merge_columns(profile) if any(frame.column >= 0 for frame in profile.frames) else profile
        self.frames = (*profile.frames, Frame("[frames cut]"))

    def path(self, stack: int) -> list[int]:
        path = self.profile.stacks.path(stack)
        if len(path) > 2 * _KEPT_AT_EACH_END + 1:
            path[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = [len(self.frames) - 1]
        return path

    def tracks(self, metric: str) -> Iterator[Track]:
        profile, samples = self.profile, self.profile.samples
        weights = profile.weights(metric)
        rows = np.flatnonzero(weights)
        # Pooled rows have no order of their own. In that of the tree, a chart over time becomes a flame graph.
        order = (
            profile.stacks.depth_first_places()[samples.stack[rows]] if profile.known.pooled else samples.start[rows]
        )
        rows = rows[np.lexsort((order, samples.thread[rows]))]
        timed = profile.known.timeline and profile.units[metric] == "seconds"
        for own in np.split(rows, np.flatnonzero(np.diff(samples.thread[rows])) + 1) if len(rows) else []:
            start, stack = samples.start[own], samples.stack[own]
            ended = np.maximum.accumulate(start + samples.duration[own] * (samples.observations[own] > 0))
            gap = start - np.append(0, ended[:-1])
            gap *= (gap > _SHORTEST_GAP) & timed
            begins = (np.diff(stack, prepend=-1) != 0) | (gap > 0)
            weight = sum_by(np.cumsum(begins) - 1, weights[own], 0)
            thread = profile.threads[samples.thread[own[0]]]
            yield Track(thread, stack[begins], np.cumsum(gap[begins] + weight) - weight, weight)


def whole_numbers(values: Floats) -> list[int]:
    """Rounding the running sum keeps the total."""
    return [int(number) for number in np.diff(np.rint(np.cumsum(values)), prepend=0).tolist()]


def require_seconds(profile: Profile, metric: str, format: str) -> None:
    if (unit := profile.units[metric]) != "seconds":
        advice = "; say what a count stands for with --unit, such as --unit 10ms" if unit == "count" else ""
        raise TruthprofError(f"{format} holds only times, and this metric's unit is {unit}{advice}")
