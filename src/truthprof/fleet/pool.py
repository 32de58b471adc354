"""Adds profiles and digests up into one digest."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from truthprof.formats.draft import Numbering
from truthprof.model.arrays import Floats, Ids
from truthprof.model.digest import Digest, Key, Measure, Sum, added_up
from truthprof.model.profile import Frame, LabelSet, Profile
from truthprof.model.stacks import Stacks, Tree, look_up
from truthprof.model.statistics import variances
from truthprof.model.vocabulary import ARGUMENTS, LIVE, PEAK, RESIDENT, SYSCALL

Pairs = tuple[tuple[str, str], ...]
#: Entries that wait to be added up.
_MOST_WAITING = 500_000
#: These are of one moment, and cannot be added up over time.
_LEVELS = {PEAK, RESIDENT, "table-bytes", "table-waste"}


class Pool:
    """It holds `live` as bytes times seconds, which add up; a digest has the mean over its time."""

    def __init__(self) -> None:
        self.frames, self.threads, self.label_sets = Numbering[Frame](), Numbering[str](), Numbering[Pairs]()
        self.label_sets[()] = 0
        self.tree = Tree()
        self._measures: dict[str, Measure] = {}
        self._parts: list[tuple[Ids, Floats]] = [(np.zeros((len(Key), 0), np.int64), np.zeros((len(Sum), 0)))]
        self._waiting = 0

    def metric(self, measure: Measure) -> int:
        """Its number. Where programs give one name different units, each unit is a metric of its own."""
        name, unit, gap = measure
        if (known := self._measures.setdefault(name, measure)).unit != unit:
            return self.metric(measure._replace(name=f"{name} ({unit})"))
        if gap is not None:
            self._measures[name] = known._replace(gap=max(gap, known.gap or 0))
        return list(self._measures).index(name)

    def labels(self, labels: LabelSet) -> int:
        return self.label_sets[tuple(sorted(labels.items()))]

    def add_profile(self, profile: Profile, owners: Sequence[LabelSet], owner: Ids, scale: Floats) -> None:
        """Each row gets the labels of its `owner`, and stands for `scale` times as much. Values are left behind."""
        samples = profile.samples
        pairs, pair = np.unique(owner * len(profile.label_sets) + samples.labels, return_inverse=True)
        labels = [
            self.labels({**_without_values(profile.label_sets[own]), **owners[whose]})
            for whose, own in (divmod(key, len(profile.label_sets)) for key in pairs.tolist())
        ]
        threads = np.array([self.threads[re.sub(r"\d+", "N", thread.name)] for thread in profile.threads], np.int64)
        frames = [Frame(f.function, f.file, "", f.first_line, f.line) for f in profile.frames]
        stacks = self._stacks(frames, profile.stacks)
        columns = [
            threads[samples.thread],
            look_up(stacks, samples.stack),
            samples.state,
            samples.cause,
            look_up(stacks, samples.holder),
            np.array(labels, np.int64)[pair],
            samples.cell,
        ]
        for name, unit in profile.units.items():
            weight = profile.weights(name) * scale * (profile.elapsed if name == LIVE else 1)
            if name not in _LEVELS and (len(rows := np.flatnonzero(weight)) or name in ("wall", "cpu")):
                metric = self.metric(Measure(name, unit, profile.gaps.get(name)))
                variance = variances(samples, weight) - weight * weight * samples.doubt  # Doubt has a sum of its own.
                sums = (
                    weight,
                    np.maximum(variance, 0),
                    samples.observations,
                    weight * samples.doubt,
                    weight * samples.swing,
                )
                keys = [*(column[rows] for column in columns), np.full(len(rows), metric)]
                self.add_entries(np.array(keys), np.array([values[rows] for values in sums]))

    def add_digest(self, digest: Digest, relabel: Callable[[LabelSet], LabelSet | None]) -> bool:
        """Entries whose labels become None are passed over. Tells whether there were others."""
        labels = np.array([-1 if (new := relabel(old)) is None else self.labels(new) for old in digest.label_sets])
        chosen = labels[digest.keys[Key.LABELS]] >= 0
        if not chosen.any():
            return False
        keys, stacks = digest.keys[:, chosen], self._stacks(digest.frames, digest.stacks)
        new_ids = {
            Key.THREAD: [self.threads[name] for name in digest.threads],
            Key.STACK: stacks,
            Key.HOLDER: stacks,
            Key.LABELS: labels,
            Key.METRIC: list(map(self.metric, digest.measures)),
        }
        for key, ids in new_ids.items():
            keys[key] = look_up(np.asarray(ids, np.int64), keys[key])
        self.add_entries(keys, additive_sums(digest)[:, chosen])
        return True

    def add_entries(self, keys: Ids, sums: Floats) -> None:
        """Their keys are numbers of this pool's."""
        self._parts.append((keys, sums))
        self._waiting += keys.shape[1]
        if self._waiting > max(_MOST_WAITING, self._parts[0][0].shape[1]):
            self._add_up()

    def digest(self, elapsed: float, **facts: Any) -> Digest:
        keys, sums = self._add_up()
        measures = list(self._measures.values())
        return Digest(
            elapsed=elapsed,
            frames=list(self.frames),
            stacks=self.tree.stacks(),
            threads=list(self.threads),
            label_sets=list(map(dict, self.label_sets)),
            measures=measures,
            keys=keys,
            sums=_with_live_scaled(measures, keys, sums, 1 / max(elapsed, 1e-6)),
            **facts,
        )

    def _add_up(self) -> tuple[Ids, Floats]:
        keys, sums = (np.hstack(parts) for parts in zip(*self._parts, strict=True))
        self._parts, self._waiting = [added_up(keys, sums)], 0
        return self._parts[0]

    def _stacks(self, frames: Sequence[Frame], stacks: Stacks) -> Ids:
        return stacks.grafted(self.tree, np.array([self.frames[frame] for frame in frames], np.int64))


def additive_sums(digest: Digest) -> Floats:
    return _with_live_scaled(digest.measures, digest.keys, digest.sums, digest.elapsed)


def _with_live_scaled(measures: Sequence[Measure], keys: Ids, sums: Floats, factor: float) -> Floats:
    factors = np.array([factor if measure.name == LIVE else 1.0 for measure in measures])[keys[Key.METRIC]]
    powers = np.array([{Sum.VARIANCE: 2, Sum.SAMPLES: 0}.get(kind, 1) for kind in Sum])
    result: Floats = sums * factors ** powers[:, None] if (factors != 1).any() else sums
    return result


def _without_values(labels: LabelSet) -> LabelSet:
    """A system call keeps its name, and loses its file or peer."""
    kept = {key: value for key, value in labels.items() if key != ARGUMENTS}
    return kept | ({SYSCALL: kept[SYSCALL].partition(" ")[0]} if SYSCALL in kept else {})
