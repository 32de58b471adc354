"""What the heap held at chosen moments, from the lives of its sampled blocks."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Flags, Floats, Ids, sum_by
from truthprof.model.vocabulary import LIVE, PEAK, RESIDENT

#: A block that was sampled with this probability or more brings no noise to speak of.
_CERTAIN = 0.98


class Heap(NamedTuple):
    """Stretches of time in which a block stayed as it was. Bytes are already scaled up."""

    block: Ids = np.zeros(0, np.int64)
    start: Floats = np.zeros(0)
    end: Floats = np.zeros(0)
    held: Floats = np.zeros(0)
    touched: Floats = np.zeros(0)
    #: Whether it was its process's end that ended the stretch.
    lasted: Flags = np.zeros(0, bool)
    #: By block, the probability with which it was sampled.
    chance: Floats = np.zeros(0)
    #: The most that the kernel saw the processes' private memory grow by.
    growth: float = 0.0
    #: Whether the profile now ends before the recording did.
    cut_short: bool = False

    def held_at(self, moment: float) -> Floats:
        """By block. At infinity, what each process held at its end."""
        return self._by_block(self.held * (self.lasted if moment == np.inf else self._spanning(moment)))

    def weights(self, since: float, until: float) -> Mapping[str, Floats]:
        """By block: the metrics that are of one moment in this time."""
        return {
            LIVE: self.held_at(until),
            PEAK: self._at_peak(self.held, since, until),
            RESIDENT: self._at_peak(self.touched, since, until),
        }

    def _at_peak(self, sizes: Floats, since: float, until: float) -> Floats:
        """The highest of many noisy totals is too high. So each half of the samples picks the moment for the other."""
        odd = np.random.default_rng(len(self.block)).random(len(self.chance)) < 0.5
        certain, odd = self.chance[self.block] >= _CERTAIN, odd[self.block]
        weights = np.zeros(len(sizes))
        for half in (odd, ~odd):
            moment = self._highest(sizes * np.where(certain, 1, 2 * half), since, until)
            weights += sizes * np.where(certain, 0.5, ~half) * self._spanning(moment)
        return self._by_block(weights)

    def _highest(self, sizes: Floats, since: float, until: float) -> float:
        """The middle of the stretch in which their sum is highest."""
        rows = (sizes > 0) & (self.end > since) & (self.start < until)
        edges = np.append(self.start[rows].clip(since), self.end[rows].clip(max=until))
        times, place = np.unique(edges, return_inverse=True)
        if len(times) < 2:
            return since
        top = int(np.cumsum(sum_by(place, np.append(sizes[rows], -sizes[rows]), 0))[:-1].argmax())
        return float(times[top] + times[top + 1]) / 2

    def _spanning(self, moment: float) -> Flags:
        return (self.start <= moment) & (moment < self.end)

    def _by_block(self, values: Floats) -> Floats:
        return sum_by(self.block, values, len(self.chance))
