"""Ranks the lines that are most worth fixing."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Flags, Floats, Ids, first_of_each, sum_by
from truthprof.model.origin import Origin, origin_of_frame
from truthprof.model.profile import Frame, Profile, Samples
from truthprof.model.stacks import NO_STACK, look_up
from truthprof.model.statistics import Estimate
from truthprof.model.tally import Tally
from truthprof.model.vocabulary import GC
from truthprof.views.details import Detailer, Details

FINDINGS_SHOWN = 5
_SMALLEST_FINDING = 0.01
_SAME_TOTAL = 0.02
_MOST_SPOTS, _SMALLEST_SPOT = 3, 0.03
#: A hot spot is a line that is heavy and close to the leaves. Each call in between discounts it by this much.
_DISCOUNT, _REACH = 0.8, 6


class Spot(NamedTuple):
    frame: Frame
    estimate: Estimate


class Finding(NamedTuple):
    #: The part of the line that took the most.
    frame: Frame
    estimate: Estimate
    #: The lines in libraries that it led to or, for the collector, those that set it off.
    inside: list[Spot]
    #: None for another tool's file.
    details: Details | None


def find(tally: Tally, limit: int | None) -> list[Finding]:
    """Each sample is charged to the innermost line of the user's own code, or else to a library's hot spot.

    Of wall time, a wait for a lock or the GIL is charged to the line that held it, and the collector stands apart.
    """
    return Finder(tally.profile).findings(tally, limit)


def _origin(frame: Frame) -> Origin:
    """Some formats name no files. Any function in them may be the user's."""
    return origin_of_frame(frame) if frame.file or frame.function.startswith("[") else Origin.OWN


class Finder:
    """Serves every metric of a profile, and every selection of its samples."""

    # These are set for each search.
    _tally: Tally
    _samples: Samples
    _leaf: Ids
    _detailer: Detailer | None

    def __init__(self, profile: Profile) -> None:
        self._frames, self._stacks = profile.frames, profile.stacks
        self._origin = origin = np.array(list(map(_origin, self._frames)), np.int8)[self._stacks.frame]
        self._line = first_of_each(frame.line_key for frame in self._frames)[self._stacks.frame]
        generated = self._generated() & (origin == Origin.OWN)
        self._anchor = self._stacks.nearest((origin == Origin.OWN) & ~generated)
        self._is_own = self._anchor == np.arange(len(self._stacks))
        # Time in the standard library says more when it is charged to the library line that asked for it.
        library = self._stacks.nearest(origin == Origin.LIBRARY)
        self._innermost = np.arange(len(self._stacks))
        np.copyto(self._innermost, self._stacks.nearest(~generated), where=generated & (self._anchor == NO_STACK))
        np.copyto(self._innermost, library, where=library > self._anchor)
        del library
        is_collector = np.array([frame.function == GC for frame in self._frames], bool)
        collecting = is_collector[self._stacks.frame] & (self._stacks.parent >= 0)
        self._innermost[collecting] = self._innermost[self._stacks.parent[collecting]]
        self._collecting = np.append(collecting, False)

    def charged(self) -> Ids:
        """For each stack, the part of it that ends in the user's innermost line, or else in a library's."""
        return np.where(self._anchor >= 0, self._anchor, self._innermost)

    def charged_lines(self) -> Ids:
        """For each stack, a frame that stands for the line that it is charged to."""
        return self._line[self.charged()]

    def findings(self, tally: Tally, limit: int | None) -> list[Finding]:
        if not tally.total > 0:
            return []
        # A selection may have the victims without their culprits. It then keeps the waits where they are.
        if tally.metric == "wall" and (tally.profile.has("lock-blame") or tally.profile.has("gil-blame")):
            blame = tally.of("blame")
            tally = blame if abs(blame.total - tally.total) < _SAME_TOTAL * tally.total else tally
        self._tally, self._samples = tally, tally.profile.samples
        self._leaf = look_up(self._innermost, self._samples.stack)
        self._detailer = Detailer(tally, self.charged_lines()) if tally.profile.known.quality else None
        anchor = look_up(self._anchor, self._samples.stack)
        collecting = self._collecting[self._samples.stack] & (tally.metric != "gc")
        line = np.where(collecting, NO_STACK, look_up(self._line, anchor))
        weights = sum_by(line + 1, tally.weights, len(self._frames) + 1)[1:]
        least = _SMALLEST_FINDING * tally.total if limit else 0
        found = [self._collector(collecting)] if tally.weights[collecting].sum() > least else []
        for key in np.argsort(-weights)[:limit]:
            if weights[key] > least:
                rows = line == key
                spots = self._hot_spots(rows, _MOST_SPOTS, _SMALLEST_SPOT * tally.total)
                found.append(self._finding(rows, anchor, [self._spot(*spot) for spot in spots]))
        for rows, stacks in self._hot_spots((anchor == NO_STACK) & ~collecting, limit or len(self._frames), least):
            found.append(self._finding(rows, stacks, []))
        return sorted(found, key=lambda finding: -finding.estimate.value)[:limit]

    @cached_property
    def _outermost(self) -> Flags:
        return self._stacks.outermost(self._line)

    def _generated(self) -> Flags:
        """Code from a string is the user's if it is the program, as with `python -c`. Else a library made it."""
        from_string: Flags = np.array([frame.file.startswith("<") for frame in self._frames], bool)
        # `site` is frozen, and runs the code in .pth files.
        is_module: Flags = ~from_string | np.array([frame.file.startswith("<frozen ") for frame in self._frames], bool)
        return from_string[self._stacks.frame] & self._stacks.containing(is_module)[:-1]

    def _collector(self, rows: Flags) -> Finding:
        tally, trigger = self._tally, look_up(self.charged(), self._samples.stack)
        line = look_up(self._line, trigger)
        weights = sum_by(line[rows], tally.weights[rows], 0)
        order = np.argsort(-weights)[:_MOST_SPOTS].tolist()
        lines = [key for key in order if key == order[0] or weights[key] > _SMALLEST_SPOT * tally.total]
        return self._finding(rows, self._samples.stack, [self._spot(rows & (line == key), trigger) for key in lines])

    def _finding(self, rows: Flags, stacks: Ids, inside: list[Spot]) -> Finding:
        return Finding(*self._spot(rows, stacks), inside, self._detailer.of(rows) if self._detailer else None)

    def _spot(self, rows: Flags, stacks: Ids) -> Spot:
        frames = sum_by(self._stacks.frame[stacks[rows]], self._tally.weights[rows], 0)
        return Spot(self._frames[frames.argmax()], self._tally.estimate(rows))

    def _hot_spots(self, rows: Flags, most: int, least: float) -> list[tuple[Flags, Ids]]:
        """Library lines that share the rows out: each one's rows, and the stack at which each row meets it."""
        spots: list[tuple[Flags, Ids]] = []
        rows = rows & (self._tally.weights > 0) & ~self._is_own[self._leaf]
        while len(spots) < most and self._tally.weights[rows].sum() > least:
            scores = self._closeness(sum_by(self._leaf[rows], self._tally.weights[rows], len(self._stacks)))
            if not scores.any():
                break
            met_at = look_up(self._stacks.nearest(self._line == scores.argmax()), self._samples.stack)
            under = rows & (met_at > look_up(self._anchor, self._samples.stack))
            if self._tally.weights[under].sum() <= least:
                break
            spots.append((under, met_at))
            rows = rows & ~under
        return sorted(spots, key=lambda spot: -self._tally.weights[spot[0]].sum())

    def _closeness(self, weights: Floats) -> Floats:
        """By line: the weight at and below it, discounted by distance, without crossing the user's own code."""
        total, stacks = np.zeros(len(self._frames)), np.flatnonzero(weights)
        weights = weights[stacks]
        # What calls a library from the standard library, as `Thread.run` does, says nothing about it.
        least_origin = self._origin[stacks]
        for _ in range(_REACH):
            going_on = (stacks != NO_STACK) & ~self._is_own[stacks]
            stacks, weights, least_origin = stacks[going_on], weights[going_on], least_origin[going_on]
            counts = self._outermost[stacks] & (self._origin[stacks] >= least_origin)
            total += sum_by(self._line[stacks], weights * counts, len(total))
            stacks, weights = self._stacks.parent[stacks], _DISCOUNT * weights
        return total
