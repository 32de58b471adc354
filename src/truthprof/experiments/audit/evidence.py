"""Tells a profiler's error from chance. All amounts here are shares of 1."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Flags, Floats, divide
from truthprof.model.statistics import student

#: One-sided, and strict because an audit asks a hundred such questions.
_SURE = 0.9995
#: Bare runs differ from each other by about this much, which two or three of them may fail to show.
_LEAST_DRIFT, _LEAST_NOISE = 0.025, 0.01
#: The mean size of a normal deviate.
_TYPICAL = math.sqrt(2 / math.pi)


class Evidence(NamedTuple):
    size: float
    #: How much of that chance could explain.
    margin: float

    @property
    def proven(self) -> float:
        return self.size - self.margin


NO_EVIDENCE = Evidence(0, math.inf)


def shares(weights: Floats) -> Floats:
    return divide(weights, weights.sum(axis=-1, keepdims=True))


def distance(a: Floats, b: Floats) -> float:
    """The share of the time that would have to move to turn one profile into the other."""
    return float(np.maximum(shares(a) - shares(b), 0).sum()) if a.any() and b.any() else 1.0


class Comparison:
    """One run's reported weights against its true seconds, by region and lane.

    A last column of `reported` holds weight of no lane. A last row of truth may be all zeros, for weight gone astray.
    """

    def __init__(self, reported: Floats, true: Floats) -> None:
        self.reported, self.true = reported.sum(axis=1), true.sum(axis=1)
        self.error = distance(self.reported, self.true)
        self.gap = shares(self.reported) - shares(self.true)
        in_lanes = reported[:, :-1]
        expected = shares(true) * in_lanes.sum(axis=1, keepdims=True)
        freedom = np.maximum((expected > 0).sum(axis=1) - 1, 0)
        # As for counts, the variance of a weight is taken to be the weight times that of one independent sample.
        scatter = divide((in_lanes - expected) ** 2, expected).sum(axis=1)
        self.freedom = int(freedom.sum()) if in_lanes.sum() > self.reported.sum() / 4 else 0
        quantum = np.maximum(divide(scatter, freedom), scatter.sum() / max(self.freedom, 1))
        due = shares(self.true) * self.reported.sum()
        weight = np.maximum(self.reported, due)
        self._variance = quantum * weight

    def noise(self, regions: Flags) -> float:
        """The standard error of these regions' share."""
        share = (shares(self.true)[regions].sum() + shares(self.reported)[regions].sum()) / 2
        variance = (1 - share) ** 2 * self._variance[regions].sum() + share**2 * self._variance[~regions].sum()
        return float(math.sqrt(variance) / self.reported.sum()) if self.reported.any() else 0.0

    @property
    def chance(self) -> float:
        """The error that chance alone would give on average."""
        return _TYPICAL / 2 * sum(self.noise(region) for region in np.eye(len(self.true), dtype=bool))

    @property
    def loss(self) -> tuple[float, float]:
        """The share of the true seconds that is missing, and its standard error."""
        return 1 - self.reported.sum() / self.true.sum(), math.sqrt(self._variance.sum()) / self.true.sum()


def mean_gap(runs: Sequence[Comparison]) -> Floats:
    gap: Floats = _importance(runs) @ np.array([run.gap for run in runs])
    return gap


def error_evidence(runs: Sequence[Comparison]) -> Evidence:
    if not any(run.reported.any() for run in runs):
        return Evidence(1, 0)
    over = mean_gap(runs) > 0
    steady = _pooled(runs, [float(run.gap[over].sum()) for run in runs], [run.noise(over) for run in runs])
    if not all(run.freedom for run in runs):
        return steady
    # Aliasing errs a different way in each run, so it cancels in the mean. Each run's own error still shows it.
    shifting = _pooled(runs, [run.error - run.chance for run in runs], [run.noise(run.gap > 0) for run in runs])
    return max(steady, shifting, key=lambda evidence: evidence.proven)


def loss_evidence(runs: Sequence[Comparison]) -> Evidence:
    return _pooled(runs, *zip(*(run.loss for run in runs), strict=True))


def along_the_mean(moves: Floats) -> Floats:
    """Each round's move of the true shares, in the direction of the mean move, so that drift averages out."""
    sizes: Floats = moves[:, moves.mean(axis=0) > 0].sum(axis=1)
    return sizes


def distortion_evidence(moves: Floats) -> Evidence:
    return _between_runs(along_the_mean(moves), 0.99, 3 * _LEAST_DRIFT)


def _importance(runs: Sequence[Comparison]) -> Floats:
    return shares(np.array([run.true.sum() for run in runs]))


def _pooled(runs: Sequence[Comparison], values: Sequence[float], noises: Sequence[float]) -> Evidence:
    if not all(run.freedom for run in runs):  # Without lanes, only the runs' own scatter says what chance is.
        return _between_runs(np.array(values), _SURE, 3 * _LEAST_NOISE)
    weights = _importance(runs)
    noise = float(np.linalg.norm(weights * np.array(noises)))
    return Evidence(float(weights @ np.array(values)), student(_SURE, sum(run.freedom for run in runs)) * noise)


def _between_runs(values: Floats, sureness: float, least_margin: float) -> Evidence:
    if len(values) < 2:
        return Evidence(float(values.mean()), math.inf)
    margin = max(student(sureness, len(values) - 1) * float(values.std(ddof=1)), least_margin)
    return Evidence(float(values.mean()), margin / math.sqrt(len(values)))
