"""Decides whether amounts differ between sides by more than chance and the machine explain. See docs/compare.md."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Floats, divide
from truthprof.model.profile import CELLS, Samples
from truthprof.model.statistics import student

#: The chance of any false alarm in a whole comparison.
_ALPHA = 0.05
#: Standard deviations, as fractions: of one function against the rest in two runs; of any amount, as a share of the
#: total; of the machine between two sittings; and of its speed where nothing else in the run shows it.
_UNEVEN, _STRAY, _DRIFT, _UNSEEN_SPEED = 0.015, 0.003, 0.03, 0.1
#: As _UNEVEN, for two fleets, which never get quite the same requests.
_UNEVEN_FLEETS = 0.03
#: Slow phases multiply a variance by at most this. Processes that simply differ look the same, and add no noise.
_MOST_PERSISTENCE = 2
#: A change against the rest must also be at least this many standard deviations in absolute terms.
_ABSOLUTE_TOO = 2.3
#: In degrees of freedom, when scatter beyond it is judged from a few runs.
_WORTH_OF_THE_MODEL = 4
_FEWEST_SAMPLES = 8
_WITNESS_SHARES = 0.05, 0.8


class Windows(NamedTuple):
    """What the cells of one side's pooled profiles say of chance."""

    #: By recording, contrast and thing compared. Each contrast would be zero but for chance; see `window_contrasts`.
    amount: Floats
    rest: Floats
    #: Of all its recordings together.
    process_time: float
    freedom: int


class Side(NamedTuple):
    """Each array has a row for each recording and a column for each thing compared."""

    amount: Floats
    variance: Floats
    #: The running time of everything else, which shows the machine's speed, and the variance of that.
    rest: Floats
    rest_variance: Floats
    windows: Windows | None = None


class Verdicts(NamedTuple):
    #: Above 1 where there is a change.
    strength: Floats
    #: Half the width of the 95% interval of the difference.
    margin: Floats


def window_parts(samples: Samples, weights: Floats) -> Iterator[Floats]:
    """The per-row quantities, none below zero, whose sums over a group of rows give that group's contrasts."""
    swings = weights * samples.swing
    yield from (swings * (samples.cell == cell) for cell in range(CELLS))
    yield from (weights * (samples.cell // 2 == pair) for pair in range(CELLS // 2))


def window_contrasts(parts: Floats, time: Floats) -> Floats:
    """Of amounts per process-second, from the sums of their `window_parts` and of those of the process time.

    The first half are the swings between successive turns, which show the chance in what was watched. The second half
    are between the pairs of cells, and also show how the load changes more slowly than that.
    """
    amount, shares = parts[CELLS:].sum(axis=0), time / time[CELLS:].sum()
    excess = parts - np.multiply.outer(shares, amount)
    pairs = int(np.count_nonzero(time[CELLS:]))
    return np.concatenate([excess[:CELLS:2] - excess[1:CELLS:2], excess[CELLS:] * (pairs / max(pairs - 1, 1)) ** 0.5])


def count_comparisons(before: Side, after: Side) -> int:
    """Amounts that are too small to differ raise no alarm, and equal ones, as in a chain of wrappers, raise one."""
    amount, variance = (np.vstack(pair).sum(axis=0) for pair in zip(before[:2], after[:2], strict=True))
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
    wander = stray + ((_UNEVEN_FLEETS if before.windows else _UNEVEN) * expected) ** 2 * fewness
    chance = new_variance + speed**2 * old_variance + expected**2 * speed_variance + wander
    uneven = _scatter(_against_rest(before) * speed, _against_rest(after)) if by_machine else scatter
    # The more surely the rest shows the speed, the more of its swings go into `expected` and cancel the thing's own.
    unwatched = _unwatched(before, after, tail, speed, (1 - speed_variance / _UNSEEN_SPEED**2) * by_machine)
    beyond_chance = np.maximum(uneven - chance, 0)
    within, between = z**2 * chance + excess**2 * beyond_chance, unwatched + z**2 * wander
    needed = np.maximum(within, between)
    relative = divide(new - expected, np.sqrt(needed))
    absolute_noise = np.maximum(
        _ABSOLUTE_TOO**2 * sampling, _unwatched(before, after, NormalDist().cdf(-_ABSOLUTE_TOO))
    )
    absolute = divide(np.sign(relative) * (new - old), np.sqrt(absolute_noise))
    strength = np.minimum(abs(relative), absolute)
    if repeated:
        noise = np.maximum(z**2 * (sampling + (_DRIFT * old) ** 2), t**2 * scatter)
        noise = np.maximum(noise, _unwatched(before, after, tail))
        strength = np.maximum(strength, divide(abs(new - old), np.sqrt(noise)))
    margin = np.maximum(1.96**2 * sampling, student(0.975, freedom) ** 2 * scatter if freedom else 0)
    return Verdicts(strength, np.sqrt(np.maximum(margin, _unwatched(before, after, 0.025))))


def differs_overall(before: Side, after: Side) -> bool:
    """Whether two sides' totals, which are all that each holds, are further apart than runs usually are."""
    old, new = before.amount[:, 0], after.amount[:, 0]
    sampling = np.maximum(4 * (_of_mean(before.variance) + _of_mean(after.variance)), _unwatched(before, after, 0.025))
    noise = 4 * (_DRIFT * old.mean()) ** 2 + sampling[0]
    if freedom := len(old) + len(new) - 2:
        noise = max(noise, student(0.975, freedom) ** 2 * _scatter(old[:, None], new[:, None])[0])
    return bool((new.mean() - old.mean()) ** 2 > noise)


def _unwatched(before: Side, after: Side, tail: float, speed: Floats | float = 1, tie: Floats | float = 0) -> Floats:
    """The square of the difference that the windows of pooled profiles pass by chance, with the probability `tail`.

    The old side counts `speed` times, and each amount is held against the rest to the degree `tie`.
    """
    if before.windows is None or after.windows is None:
        return np.zeros(before.amount.shape[1])
    sides, variances = (before.windows, after.windows), []
    for side, windows, factor in zip((before, after), sides, (speed, 1), strict=True):
        contrasts = windows.amount - windows.rest * (tie * divide(side.amount, side.rest))[:, None]
        fast, slow = (_of_mean((half**2).sum(axis=1)) for half in np.split(contrasts, 2, axis=1))
        # If successive turns correlate by r, these are as 1 - r to 1 + r, and the second is too small by 1 - r.
        persistence = np.clip((1 + slow.sum() / fast.sum()) / 2, 1, _MOST_PERSISTENCE) if fast.any() else 1
        variances.append(np.maximum(fast, slow * persistence) * factor**2)
    # A small side may have missed a rare phase altogether. Were nothing changed, it would vary as the large one does.
    small = int(sides[1].process_time < sides[0].process_time)
    scale = sides[1 - small].process_time / sides[small].process_time
    variances[small] = np.maximum(variances[small], variances[1 - small] * scale)
    variance = variances[0] + variances[1]
    welch = divide(variance**2, variances[0] ** 2 / sides[0].freedom + variances[1] ** 2 / sides[1].freedom, 2)
    freedoms, place = np.unique(np.rint(welch).astype(np.int64), return_inverse=True)
    result: Floats = np.array([student(1 - tail, freedom) for freedom in freedoms.tolist()])[place] ** 2 * variance
    return result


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
    # One that has grown to be nearly the whole run would vouch for itself.
    largest = np.maximum(share, divide(new, new + new_rest))
    witnesses = (share > _WITNESS_SHARES[0]) & (largest < _WITNESS_SHARES[1]) & (new > 0)
    log_ratios = np.log(new[witnesses] / old[witnesses])
    usual = np.median(log_ratios) if witnesses.any() else 0.0
    seen = (old_rest > 0) & (new_rest > 0)
    variance = divide(_of_mean(before.rest_variance), old_rest**2) + divide(_of_mean(after.rest_variance), new_rest**2)
    # Start-up and other scraps say little about the machine, however many samples they have.
    variance += (_UNSEEN_SPEED * divide(_WITNESS_SHARES[0] * share, 1 - share, 1)) ** 2
    precision = np.where(seen, 1 / (variance + 1e-9), 0)
    whole = precision + _UNSEEN_SPEED**-2
    measured = np.log(np.where(seen, divide(new_rest, old_rest), 1))
    return np.exp((measured * precision + usual * _UNSEEN_SPEED**-2) / whole), 1 / whole
