"""Fits `constant + factor * size ** exponent` to noisy amounts. docs/scale.md explains the method."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Floats, divide
from truthprof.model.statistics import Estimate

STEEPEST = 8.0
_EXPONENTS = np.arange(-2, STEEPEST + 0.001, 0.01).round(2)[:, None]
#: The 95% quantile of chi-squared with one degree of freedom.
_SIGNIFICANT = 3.84
_ROUNDS = 6


class Amount(NamedTuple):
    """Were its true value `t`, its variance would be `grain * t + (noise * t) ** 2`."""

    value: float
    grain: float
    noise: float

    @property
    def estimate(self) -> Estimate:
        reach = math.sqrt(_SIGNIFICANT) * self.noise / 2
        steady = math.asinh(self.noise * math.sqrt(self.value / self.grain))
        low, high = (self.grain * (math.sinh(max(steady + side, 0)) / self.noise) ** 2 for side in (-reach, reach))
        return Estimate(self.value, low, high)


class Growth(NamedTuple):
    sizes: Sequence[int]
    amounts: Sequence[Amount]
    #: A bound that the amounts do not set is infinite.
    exponent: Estimate
    constant: float
    #: What grows, at the largest size.
    growing: float

    def at(self, size: float) -> float:
        return self.constant + self.growing * math.pow(size / self.sizes[-1], self.exponent.value)


def mean_of(values: Sequence[float], grain: float, least_noise: float) -> Amount:
    """Of runs in which one sample stands for `grain`. Repeats do not average the `least_noise` away."""
    mean, runs = float(np.mean(values)), len(values)
    if runs == 1:
        return Amount(mean, grain, 2 * least_noise)
    beyond_sampling = max(float(np.var(values, ddof=1)) - grain * mean, 0) / (mean**2 or 1)
    return Amount(mean, grain / runs, math.sqrt(beyond_sampling / runs + least_noise**2))


def fit(sizes: Sequence[int], amounts: Sequence[Amount]) -> Growth:
    """The constant is used only if the amounts need it, but the interval always allows for one."""
    value, grain, noise = np.array(amounts).T
    shape = (np.array(sizes, np.float64) / sizes[-1]) ** _EXPONENTS

    def steadied(amount: Floats) -> Floats:
        """On this scale every variance is 1."""
        return np.asarray(2 / noise * np.arcsinh(noise * np.sqrt(amount / grain + 1 / 4)))

    def best(with_constant: bool) -> tuple[Floats, Floats, Floats]:
        """For each exponent: the misfit, the constant and the factor."""
        fitted = np.broadcast_to(value, shape.shape)
        for _ in range(_ROUNDS):
            middle = (fitted + value) / 2 + grain / 4
            constant, factor = _least_squares(shape, value, 1 / (grain * middle + (noise * middle) ** 2), with_constant)
            fitted = constant + factor * shape
        return ((steadied(fitted) - steadied(value)) ** 2).sum(axis=1), constant[:, 0], factor[:, 0]

    plain, freer = best(False), best(True)
    misfit = np.minimum(plain[0], freer[0])
    # Where no power describes the amounts well, the interval widens to match.
    doubt = max(misfit.min() / max(len(sizes) - 3, 1), 1)
    needs_constant = plain[0].min() - misfit.min() > _SIGNIFICANT * doubt
    misfits, constants, factors = freer if needs_constant else plain
    chosen = int(misfits.argmin())
    allowed = [chosen, *np.flatnonzero(misfit <= misfit.min() + _SIGNIFICANT * doubt).tolist()]
    bounds = np.concatenate([[-np.inf], _EXPONENTS[1:-1, 0], [np.inf]])
    exponent = Estimate(float(_EXPONENTS[chosen, 0]) + 0, float(bounds[min(allowed)]), float(bounds[max(allowed)]))
    return Growth(sizes, amounts, exponent, float(constants[chosen]), float(factors[chosen]))


def _least_squares(shape: Floats, value: Floats, weight: Floats, with_constant: bool) -> tuple[Floats, Floats]:
    """Neither the constant nor the factor may be negative."""

    def mean(column: Floats) -> Floats:
        return np.asarray((weight * column).sum(axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True))

    alone = mean(shape * value) / mean(shape * shape)
    if not with_constant:
        return np.zeros_like(alone), alone
    centred = shape - mean(shape)
    factor = np.maximum(divide(mean(centred * value), mean(centred * centred)), 0)
    constant = mean(value) - factor * mean(shape)
    return np.maximum(constant, 0), np.where(constant > 0, factor, alone)
