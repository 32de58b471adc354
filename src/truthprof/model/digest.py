"""Samples added up by all that tells them apart but their time: the form in which a fleet's are stored and merged."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Floats, Ids, divide, grouped, sum_by
from truthprof.model.profile import Frame, Known, LabelSet, Profile, Provenance, Thread, rows_of
from truthprof.model.stacks import Stacks
from truthprof.model.vocabulary import TIME_METRICS, WHOLE_METRICS, Unit


class Key(IntEnum):
    """The rows of a digest's `keys`. All but the last are columns of `Samples`."""

    THREAD = 0
    STACK = 1
    STATE = 2
    CAUSE = 3
    HOLDER = 4
    LABELS = 5
    CELL = 6
    METRIC = 7


class Sum(IntEnum):
    """The rows of a digest's `sums`. Each can be added up over any digests."""

    WEIGHT = 0
    VARIANCE = 1
    SAMPLES = 2
    #: These two are the weight times the column of `Samples`.
    DOUBT = 3
    SWING = 4


class Measure(NamedTuple):
    name: str
    unit: Unit
    #: As in `Profile.gaps`; None for a metric that has no entry there.
    gap: float | None


@dataclass(frozen=True)
class Digest:
    #: Two with the same id hold the same samples, and count once.
    id: int
    title: str
    #: Unix seconds.
    started: float
    elapsed: float
    frames: Sequence[Frame]
    stacks: Stacks
    #: Names, each of all the threads like it.
    threads: Sequence[str]
    label_sets: Sequence[LabelSet]
    measures: Sequence[Measure]
    #: These have a column for each entry.
    keys: Ids
    sums: Floats
    provenance: Provenance
    #: The labels that are a whole process's, and not a sample's.
    process_keys: Sequence[str] = ()
    #: How many earlier windows never reached their store.
    dropped: int = 0

    @property
    def ended(self) -> float:
        return self.started + self.elapsed

    @property
    def stamp(self) -> int:
        """The second by which stores file it."""
        return int(self.ended)

    def rows(self) -> tuple[Ids, Ids]:
        """Each entry's row, and an entry of each row. A row has the metrics that come from the same samples."""
        apart = np.array([measure.name not in TIME_METRICS for measure in self.measures], bool)
        metric = self.keys[Key.METRIC]
        return grouped([*self.keys[: Key.METRIC], (metric + 1) * apart[metric]])

    def profile(self) -> Profile:
        row, first = self.rows()
        weight, variance, count, doubt, swing = self.sums
        weights = {
            name: sum_by(row, weight * (self.keys[Key.METRIC] == number), len(first))
            for number, (name, _, _) in enumerate(self.measures)
        }

        def largest(values: Floats) -> Floats:
            """A row has one figure for all of its metrics, and takes the one that claims the least."""
            found = np.zeros(len(first))
            np.maximum.at(found, row, values)
            return found

        spread, count = largest(divide(variance, weight * weight)), largest(count)
        # Unequal samples are worth fewer equal ones. Events that were all but certain to be sampled are worth more.
        observations = np.minimum(count, divide(np.ones(len(first)), spread, np.inf))
        samples = rows_of(
            weights,
            **{key.name.lower(): self.keys[key][first] for key in Key if key is not Key.METRIC},
            duration=weights.get("wall", np.zeros(len(first))),
            start=np.zeros(len(first)),
            observations=observations,
            chance=np.clip(1 - spread * observations, 0, 1),
            doubt=np.minimum(largest(divide(doubt, weight)), 1),
            swing=largest(divide(swing, weight)),
        )
        gaps = {name: gap for name, _, gap in self.measures if gap is not None}
        return Profile(
            self.title,
            self.elapsed,
            tuple(self.frames),
            self.stacks,
            tuple(Thread(0, 0, name) for name in self.threads),
            samples,
            {name: unit for name, unit, _ in in_usual_order(self.measures)},
            self.provenance,
            Known(quality=True, sample_count=True, pooled=True),
            label_sets=tuple(self.label_sets),
            partial=frozenset(weights.keys() & set(TIME_METRICS) - WHOLE_METRICS),
            gaps=gaps,
        )


def in_usual_order(measures: Iterable[Measure]) -> list[Measure]:
    places = {name: place for place, name in enumerate(TIME_METRICS)}
    return sorted(measures, key=lambda measure: (places.get(measure.name, len(places)), measure.name))


def added_up(keys: Ids, sums: Floats) -> tuple[Ids, Floats]:
    """With one entry for each key."""
    entry, first = grouped(list(keys))
    return keys[:, first], np.array([sum_by(entry, values, len(first)) for values in sums])
