"""What a local speed-up gains, from rounds of experiments that each measure every speed-up once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Floats
from truthprof.model.statistics import Estimate, mean_of_runs

#: A curve bends if its second slope is less than this share of its first, and falls this far short of going straight.
_FLATTER, _LEAST_SHORTFALL = 0.5, 0.03


class Curve(NamedTuple):
    #: From 0 up.
    speedups: Sequence[float]
    #: The fall in the time for a unit of progress, as a share of it.
    gains: Sequence[Estimate]
    #: The mean gain over the speed-ups above 0, by which curves are ranked.
    overall: Estimate
    #: The speed-up beyond which something else holds the program up.
    knee: float | None

    @property
    def widest_margin(self) -> float:
        return float(np.max([gain.high - gain.value for gain in self.gains]))


def curve_of(speedups: Sequence[float], times: Floats, doubt: float = 0) -> Curve:
    """`times` has a row for each round and a column for each speed-up. `doubt` is a relative margin on the speed-ups.

    Each time is compared with that of its own round, so drift in the program or the machine cancels. To give a
    round more weight, multiply its row.
    """
    gains = [_gain(times[:, 0], column, doubt) for column in times.T[1:]]
    gains = [Estimate(0.0, 0.0, 0.0), *gains]
    return Curve(speedups, gains, _gain(times[:, 0], times[:, 1:].mean(axis=1), doubt), _knee(speedups, gains))


def _gain(before: Floats, after: Floats, doubt: float) -> Estimate:
    """From the ratio of the means, with the interval of the ratio's residuals."""
    ratio = float(after.mean() / before.mean())
    margin = mean_of_runs(((after - ratio * before) / before.mean()).tolist())
    reach = float(np.hypot(margin.high - margin.value, doubt * (1 - ratio)))
    return Estimate(1 - ratio, 1 - ratio - reach, float(np.minimum(1 - ratio + reach, 1)))


def _knee(speedups: Sequence[float], gains: Sequence[Estimate]) -> float | None:
    """Fits a line from the origin that turns flatter at one place. Between two points, it is taken to turn flat."""
    x, y = np.array(speedups), np.array([gain.value for gain in gains])
    fits = []
    for knee in np.linspace(x[1], x[-1], 76)[:-5]:
        terms = np.column_stack([np.minimum(x, knee), np.maximum(x - knee, 0)])
        slopes = np.linalg.lstsq(terms, y, rcond=None)[0]
        fits.append((float(np.sum((terms @ slopes - y) ** 2) + 1e-3 * slopes[1] ** 2), float(knee), *slopes))
    _, knee, first, second = min(fits)
    shortfall, margin = (first - second) * (x[-1] - knee), max(gain.high - gain.value for gain in gains[1:])
    rises = first * knee > max(margin, _LEAST_SHORTFALL / 2)
    return round(knee, 2) if rises and second < _FLATTER * first and shortfall > _LEAST_SHORTFALL + margin else None
