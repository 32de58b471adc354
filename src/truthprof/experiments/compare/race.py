"""Runs two contenders in pairs, until their ratio is known well enough or the time is up."""

import math
import random
import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from truthprof.experiments.compare.contender import Contender, hash_seed
from truthprof.model.arrays import Floats
from truthprof.model.ratios import FEWEST_PAIRS, ratio_of_means
from truthprof.model.statistics import Estimate

Ending = Literal["precise", "time limit", "interrupted"]
Verdict = Literal["faster", "slower", "no detectable change"]

#: Before it may stop early, so that a slow run now and then has had its chance to show: pairs, and part of the limit.
_FAIR_PAIRS, _FAIR_SHARE = 10, 0.1
#: The margin that is tight enough by default: this much and this part of the change, up to a limit.
_MARGIN, _OF_THE_CHANGE, _WIDEST = 0.01, 0.2, 0.05


class Goal(NamedTuple):
    seconds: float
    warm_ups: int
    #: These two are fractions.
    precision: float | None = None
    gate: float | None = None

    def is_met(self, ratio: Estimate) -> bool:
        margin = math.log(ratio.high / ratio.value)
        if self.gate is not None and ratio.low < 1 + self.gate < ratio.high:
            return margin <= (self.precision or _MARGIN)
        return margin <= (self.precision or min(_MARGIN + _OF_THE_CHANGE * abs(math.log(ratio.value)), _WIDEST))


class Timings(NamedTuple):
    """Each array has a row for each contender, and a column for each pair."""

    seconds: Floats
    cpu: Floats
    memory: Floats
    ending: Ending

    def ratio(self, amounts: Floats) -> Estimate:
        # The time limit is blind to which side is ahead. The goal is not, and neither is the user.
        return ratio_of_means(amounts[0], amounts[1], last_look=self.ending == "time limit")

    @property
    def verdict(self) -> Verdict:
        _, low, high = self.ratio(self.seconds)
        return "slower" if low > 1 else "faster" if high < 1 else "no detectable change"


def random_order() -> list[int]:
    """Drawn anew for each pair. A rhythm of the machine could fall in with any scheme that evens the orders out."""
    return random.sample(range(2), 2)


def race(contenders: Sequence[Contender], goal: Goal, show: Callable[[int, Estimate | None, float], None]) -> Timings:
    """`show` gets the pairs so far, their ratio, and the share of the time that is spent."""
    began = time.monotonic()

    def run_pair() -> list[tuple[float, float, int]]:
        seed = hash_seed()
        runs = sorted((side, contenders[side].run(**seed)) for side in random_order())
        return [(run.seconds, run.cpu, run.memory) for _, run in runs]

    show(0, None, 0)
    for _ in range(goal.warm_ups):
        run_pair()
    timed_from = time.monotonic()
    table = np.empty((3, 2, 0))  # By quantity, contender and pair.
    ending: Ending | None = None
    try:
        while not ending:
            table = np.dstack([table, np.transpose(run_pair())])
            (a, b), pairs, now = table[0], table.shape[2], time.monotonic()
            ratio = ratio_of_means(a, b, last_look=False)
            spent, per_pair = (now - began) / goal.seconds, (now - timed_from) / pairs / goal.seconds
            show(pairs, ratio, min(spent, 1))
            if pairs >= FEWEST_PAIRS and spent + per_pair > 1:
                ending = "time limit"
            elif pairs >= _FAIR_PAIRS and spent >= _FAIR_SHARE and goal.is_met(ratio):
                ending = "precise"
    except KeyboardInterrupt:
        if table.shape[2] < FEWEST_PAIRS:
            raise
        ending = "interrupted"
    seconds, cpu, memory = table
    return Timings(seconds, cpu, memory, ending)
