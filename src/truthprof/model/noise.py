"""Decides whether amounts differ between two sides by more than chance and the machine explain. See docs/diff.md."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Floats, divide
from truthprof.model.statistics import student

#: The chance of any false alarm in a whole comparison.
_ALPHA = 0.05
#: Standard deviations, as fractions: of one function against the rest in two runs; of any amount, as a share of the
#: total; of the machine between two sittings; and of its speed where nothing else in the run shows it.
_UNEVEN, _STRAY, _DRIFT, _UNSEEN_SPEED = 0.015, 0.003, 0.03, 0.1
#: A change against the rest must also be at least this many standard deviations in absolute terms.
_ABSOLUTE_TOO = 2.3
#: In degrees of freedom, when scatter beyond it is judged from a few runs.
_WORTH_OF_THE_MODEL = 4
_FEWEST_SAMPLES = 8
_WITNESS_SHARES = 0.05, 0.8


class Side(NamedTuple):
    """Each array has a row for each recording and a column for each thing compared."""

    amount: Floats
    variance: Floats
    #: The running time of everything else, which shows the machine's speed, and the variance of that.
    rest: Floats
    rest_variance: Floats


class Verdicts(NamedTuple):
    #: Above 1 where there is a change.
    strength: Floats
    #: Half the width of the 95% interval of the difference.
    margin: Floats


def count_comparisons(before: Side, after: Side) -> int:
    """Amounts that are too small to differ raise no alarm, and equal ones, as in a chain of wrappers, raise one."""
    amount, variance = (np.vstack(pair).sum(axis=0) for pair in list(zip(before, after, strict=True))[:2])
    return max(len(np.unique(amount[amount**2 > _FEWEST_SAMPLES * variance].astype(np.float32))), 1)


def judge(before: Side, after: Side, total: float, comparisons: int, by_machine: bool) -> Verdicts:
    """`by_machine` tells that a slower machine raises these amounts, as it does times but not bytes."""
    repeated = len(before.amount) > 1 and len(after.amount) > 1
    tail = _ALPHA / comparisons / (4 if repeated else 2)  # Repeated runs are tested in two ways.
    freedom = len(before.amount) + len(after.amount) - 2
    z, t = NormalDist().inv_cdf(1 - tail), student(1 - tail, freedom) if freedom else 0
    excess = student(1 - tail, freedom + _WORTH_OF_THE_MODEL)
    old, new = before.amount.mean(axis=0), after.amount.mean(axis=0)
    old_variance, new_variance = (_of_mean(side.variance) for side in (before, after))
    fewness = (1 / len(before.amount) + 1 / len(after.amount)) / 2
    stray = (_STRAY * total) ** 2 * fewness
    sampling = old_variance + new_variance + stray
    scatter = _scatter(before.amount, after.amount)

    speed, speed_variance = _speed(before, after) if by_machine else (np.ones_like(old), 0 * old)
    expected = old * speed
    chance = new_variance + speed**2 * old_variance + expected**2 * speed_variance + stray
    chance += (_UNEVEN * expected) ** 2 * fewness
    uneven = _scatter(_against_rest(before) * speed, _against_rest(after)) if by_machine else scatter
    relative = divide(new - expected, np.sqrt(z**2 * chance + excess**2 * np.maximum(uneven - chance, 0)))
    absolute = divide(np.sign(relative) * (new - old), np.sqrt(sampling))
    strength = np.minimum(abs(relative), absolute / _ABSOLUTE_TOO)
    if repeated:
        noise = np.maximum(z**2 * (sampling + (_DRIFT * old) ** 2), t**2 * scatter)
        strength = np.maximum(strength, divide(abs(new - old), np.sqrt(noise)))
    margin = np.maximum(1.96**2 * sampling, student(0.975, freedom) ** 2 * scatter if freedom else 0)
    return Verdicts(strength, np.sqrt(margin))


def differs_overall(old: Floats, new: Floats, sampling_variance: float) -> bool:
    """Whether two sides' totals, one for each recording, are further apart than runs usually are."""
    noise = 4 * ((_DRIFT * old.mean()) ** 2 + sampling_variance)
    if freedom := len(old) + len(new) - 2:
        noise = max(noise, student(0.975, freedom) ** 2 * _scatter(old[:, None], new[:, None])[0])
    return bool((new.mean() - old.mean()) ** 2 > noise)


def _of_mean(variances: Floats) -> Floats:
    result: Floats = variances.sum(axis=0) / len(variances) ** 2
    return result


def _scatter(old: Floats, new: Floats) -> Floats:
    """The variance of the difference of the means, from how the recordings of each side differ among themselves."""
    squares = len(old) * old.var(axis=0) + len(new) * new.var(axis=0)
    result: Floats = squares / max(len(old) + len(new) - 2, 1) * (1 / len(old) + 1 / len(new))
    return result


def _against_rest(side: Side) -> Floats:
    """Each recording's amounts, had its machine run at the side's mean speed; as they are where that is unseen."""
    seen = (side.rest**2 > 100 * side.rest_variance).all(axis=0) & (side.rest > 0).all(axis=0)
    return side.amount * np.where(seen, divide(side.rest.mean(axis=0) + 0 * side.rest, side.rest, 1), 1)


def _speed(before: Side, after: Side) -> tuple[Floats, Floats]:
    """For each thing, how much longer everything else took, and the relative variance of that factor."""
    old, new = before.amount.mean(axis=0), after.amount.mean(axis=0)
    old_rest, new_rest = before.rest.mean(axis=0), after.rest.mean(axis=0)
    # What is nearly the whole run has no rest to be held against. Its own parts then show whether all moved alike.
    share = divide(old, old + old_rest)
    witnesses = (share > _WITNESS_SHARES[0]) & (share < _WITNESS_SHARES[1]) & (new > 0)
    usual = np.median(np.log(new[witnesses] / old[witnesses])) if witnesses.any() else 0.0
    seen = (old_rest > 0) & (new_rest > 0)
    variance = divide(_of_mean(before.rest_variance), old_rest**2) + divide(_of_mean(after.rest_variance), new_rest**2)
    # Start-up and other scraps say little about the machine, however many samples they have.
    variance += (_UNSEEN_SPEED * divide(_WITNESS_SHARES[0] * share, 1 - share, 1)) ** 2
    precision = np.where(seen, 1 / (variance + 1e-9), 0)
    whole = precision + _UNSEEN_SPEED**-2
    measured = np.log(np.where(seen, divide(new_rest, old_rest), 1))
    return np.exp((measured * precision + usual * _UNSEEN_SPEED**-2) / whole), 1 / whole
