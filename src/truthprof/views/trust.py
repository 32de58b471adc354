"""How far the numbers on show can be trusted."""

from typing import NamedTuple

import numpy as np

from truthprof.model.profile import LATE, Provenance
from truthprof.model.tally import Tally
from truthprof.model.vocabulary import UNREAD

#: With fewer, a share of a half is uncertain by more than ten points.
ENOUGH_SAMPLES = 100


class Trust(NamedTuple):
    """None stands for unknown."""

    samples: int | None
    unread: int | None
    late: int | None
    #: Seconds for which a sample was overdue.
    missed: float | None
    provenance: Provenance

    @property
    def too_few(self) -> bool | None:
        return None if self.samples is None else self.samples < ENOUGH_SAMPLES


def assess(tally: Tally) -> Trust:
    profile, samples = tally.profile, tally.profile.samples
    observations = samples.observations * (tally.weights > 0)
    if not profile.known.quality:
        count = round(observations.sum()) if profile.known.sample_count else None
        return Trust(count, None, None, None, profile.provenance)
    marked = np.array([frame.function == UNREAD for frame in profile.frames], bool)
    unread = profile.stacks.containing(marked)[samples.stack]
    counts = round(observations.sum()), round(observations[unread].sum())
    if profile.known.pooled:
        return Trust(*counts, None, None, profile.provenance)
    late = (samples.lateness > LATE) & (observations > 0)
    # Threads that were sampled at one tick were all late together.
    _, first = np.unique(samples.start[late], return_index=True)
    delays = samples.lateness[late][first]
    return Trust(*counts, round(observations[late].sum()), float(delays.sum()), profile.provenance)
