"""Every interval that truthprof gives. docs/architecture.md explains the method."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Floats, divide, sum_by
from truthprof.model.profile import LATE, Samples
from truthprof.model.vocabulary import State

Z = 1.959964  # Both sides at 95%.
_GRID = 20_001


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def moments(samples: Samples, weights: Floats) -> list[Floats]:
    """The per-row quantities whose sums over a group of rows give that group's interval."""
    squares = divide(weights * weights, samples.observations) * (1 - samples.chance)
    late = samples.lateness > LATE
    # The kernel gives each thread's time in each state, so lateness can only misplace time within one.
    kind = (samples.thread * len(State) + samples.state) * 2 + (samples.observations > 1)
    whole, punctual = sum_by(kind, weights, 0)[kind], sum_by(kind, weights * ~late, 0)[kind]
    by_punctual = np.where(punctual > 0, weights * ~late * divide(whole, punctual), weights)
    # With no punctual sample of a kind to compare them with, its late ones are taken at their word.
    return [weights, squares, by_punctual, squares * late, weights * samples.doubt]


def variances(samples: Samples, weights: Floats) -> Floats:
    """By row, its part in the variance of any sum, had the number of samples been left to chance too."""
    _, squares, _, late_squares, doubt = moments(samples, weights)
    return squares + late_squares + doubt * weights


def margins(part: Floats, whole: Floats) -> tuple[Floats, Floats]:
    """How far the truth may lie below and above each part's weight.

    `part` has the sums of the `moments` along its first axis, and `whole` those of all rows observed.
    """
    weight, squares, by_punctual, _, doubt = part
    all_weight, all_squares, _, all_late_squares, all_doubt = whole
    share = np.minimum(divide(weight, all_weight), 1)
    # A late sample may stand for a long gap, in which the thread could have been anywhere.
    low, high = _wilson(share, all_weight, squares, all_squares, all_late_squares)

    # Lateness may depend on what the program does. So also cover what the punctual samples alone say.
    shift = divide(by_punctual - weight, all_weight)
    below = (share - low + np.maximum(-shift, 0)) * all_weight
    above = (high - share + np.maximum(shift, 0)) * all_weight

    # At worst all of the part's doubtful weight is another's, or all of the others' is its own.
    below = np.hypot(below, doubt)
    above = np.hypot(above, all_doubt - doubt)
    rest = np.maximum(all_weight - weight, 0)
    return np.minimum(below, weight), np.minimum(above, rest)


def event_margins(part: Floats, gap: float) -> tuple[Floats, Floats]:
    """As `margins`, for events that were each sampled by themselves, so that no whole is known.

    It is the score interval of a Poisson count: each further unit of true weight would add as much to the variance as
    the part's own have. What was missed altogether would add at least `gap`.
    """
    weight, squares, *_ = part
    down = Z**2 * divide(squares, weight) / 2
    up = np.maximum(down, Z**2 * gap / 2)
    return np.minimum(np.sqrt(Z**2 * squares + down**2) - down, weight), np.sqrt(Z**2 * squares + up**2) + up


def window_margins(part: Floats, whole: Floats, share: Floats) -> Floats:
    """How far a part's weight may be off because only some windows of time, in some processes, were watched.

    `part` has each cell's weight times swing along its first axis, and `whole` those of all rows. The margin holds
    both for the weight and for its `share` of the whole, which is an estimate too.
    """
    swings, whole_swings = part[::2] - part[1::2], whole[::2] - whole[1::2]
    variance = np.maximum((swings**2).sum(axis=0), ((swings - np.outer(whole_swings, share)) ** 2).sum(axis=0))
    freedom = max(int(np.count_nonzero(whole[::2] + whole[1::2])), 2)
    result: Floats = student(0.975, freedom) * np.sqrt(variance)
    return result


def _wilson(
    share: Floats, total: Floats, squares: Floats, all_squares: Floats, unsure_squares: Floats
) -> tuple[Floats, Floats]:
    """Wilson's score interval, for the number of equal samples that would give the same variance."""
    spread = share * (1 - share)
    variance = squares * (1 - share) ** 2 + np.maximum(all_squares - squares, 0) * share**2
    variance += unsure_squares * spread
    squared_weight = np.where(spread > 1e-9, divide(variance, spread), all_squares)
    k = Z**2 * divide(squared_weight, total * total)
    centre, half = share + k / 2, np.sqrt(k * spread + k * k / 4)
    # A part whose own samples are light may yet have been missed by heavy ones.
    heavier = Z**2 * divide(np.maximum(all_squares - squared_weight, 0), total * total) * (1 - share) / 2
    high = share + heavier + np.hypot((centre + half) / (1 + k) - share, heavier)
    return np.clip((centre - half) / (1 + k), 0, share), np.clip(high, share, 1)


def succession(seen: int, pauses: int) -> Estimate:
    """The share of time behind a line seen in `seen` of a few pauses: the Beta posterior's mean and middle 95%."""
    edges = np.linspace(0, 1, _GRID)
    share = (edges[1:] + edges[:-1]) / 2
    log_density = seen * np.log(share) + (pauses - seen) * np.log1p(-share)
    mass = np.append(0, np.cumsum(np.exp(log_density - log_density.max())))
    low, high = np.interp([0.025, 0.975], mass / mass[-1], edges)
    return Estimate((seen + 1) / (pauses + 2), float(low), float(high))


@cache
def student(probability: float, freedom: int) -> float:
    """A quantile of Student's t, above the median. As an angle, t has a bounded density that is easy to add up."""
    edges = np.linspace(0, np.pi / 2, _GRID)
    mass = np.append(0, np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)))
    return float(np.sqrt(freedom) * np.tan(np.interp(2 * probability - 1, mass / mass[-1], edges)))


def mean_of_runs(values: Sequence[float], least: float | None = None) -> Estimate:
    """With Student's interval, cut off at `least`. A single run has none."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean, np.nan, np.nan)
    margin = student(0.975, len(values) - 1) * float(np.std(values, ddof=1)) / len(values) ** 0.5
    return Estimate(mean, mean - margin if least is None else max(mean - margin, least), mean + margin)


def slope_of_runs(causes: Sequence[float], effects: Sequence[float]) -> Estimate:
    """By least squares, from three runs or more."""
    x, y = np.array(causes) - np.mean(causes), np.array(effects) - np.mean(effects)
    slope = float(x @ y / (x @ x))
    margin = student(0.975, len(x) - 2) * float(np.linalg.norm(y - slope * x) / np.sqrt((len(x) - 2) * (x @ x)))
    return Estimate(slope, slope - margin, slope + margin)
