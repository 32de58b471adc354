"""Finds what a mean hides in a series of timings: a drift, or two humps."""

from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Floats
from truthprof.model.statistics import slope_of_runs

_FEWEST_RUNS = 8
_WORTH_MENTIONING = 1.05
#: In margins of the slope's 95% interval.
_CLEAR_TREND = 1.75
_SMALLEST_HUMP = 0.1


class Drift(NamedTuple):
    #: The medians of the first and the last third.
    early: float
    late: float


class Humps(NamedTuple):
    #: The median of each.
    fast: float
    slow: float
    slow_share: float


def find_drift(times: Floats) -> Drift | None:
    if len(times) < _FEWEST_RUNS:
        return None
    ranks = np.searchsorted(np.sort(times), times)  # So that one slow run at either end is no trend.
    slope, _, high = slope_of_runs(range(len(times)), ranks.tolist())
    early, _, late = (float(np.median(third)) for third in np.array_split(times, 3))
    is_clear = abs(slope) > _CLEAR_TREND * (high - slope)
    return Drift(early, late) if is_clear and max(early, late) > _WORTH_MENTIONING * min(early, late) else None


def find_humps(times: Floats) -> Humps | None:
    """Splits the sorted times where the parts are tightest, and asks whether they are far apart for their widths."""
    if (runs := len(times)) < _FEWEST_RUNS:
        return None
    logs, fewest = np.log(np.sort(times)), max(3, round(_SMALLEST_HUMP * runs))
    cuts = np.unique(np.linspace(fewest, runs - fewest, 200).round().astype(int))
    cut = min(cuts.tolist(), key=lambda cut: cut * _width(logs[:cut]) + (runs - cut) * _width(logs[cut:]))
    fast, slow = logs[:cut], logs[cut:]
    distance = np.median(slow) - np.median(fast)
    # The halves of a flat hump lie twice their summed widths apart, and chance adds the more, the fewer the runs.
    if distance < max((3 + 40 / runs) * (_width(fast) + _width(slow)), np.log(_WORTH_MENTIONING)):
        return None
    return Humps(float(np.exp(np.median(fast))), float(np.exp(np.median(slow))), len(slow) / runs)


def _width(values: Floats) -> float:
    return float(abs(values - np.median(values)).mean())
