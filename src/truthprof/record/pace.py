"""Chooses the mean gap between a probe's samples, so that they cost no more than the program can afford."""

import math
import time
from typing import NamedTuple

from truthprof.record.schedule import FULL_RATE_FOR

_MOST_DOUBLINGS, _WHEN_COARSE = 40, 6


class Budget(NamedTuple):
    #: The share of the time that samples may take, at first and in the long run.
    early: float
    lasting: float
    #: Each so many nanoseconds beyond that double the mean.
    overdraft: float


#: For a mean that is left to us, and for one that the user chose and that yields only to save the program.
ADAPTING, CHOSEN = Budget(0.006, 0.003, 2e6), Budget(0.4, 0.4, 2e9)


#: Of an agent's budget for a process, what each of its two probes may take.
PROBE_SHARE = 0.25


def budget_for(chosen: bool, agent_budget: float | None) -> Budget:
    if agent_budget:
        return ADAPTING._replace(early=agent_budget * PROBE_SHARE, lasting=agent_budget * PROBE_SHARE)
    return CHOSEN if chosen else ADAPTING


class Pace:
    """The mean depends on the past alone, so each sample's weight is unbiased however it moves."""

    def __init__(self, least: float, budget: Budget) -> None:
        self._least, self._budget = least, budget
        self._began = self._charged_at = time.monotonic_ns()
        self._debt = 0.0

    def grant(self, allowance: float) -> None:
        self._debt = max(self._debt - allowance, 0)

    def charge(self, cost: int, now: int, coarsest: float = math.inf) -> float:
        """Gives the mean from now on. Above `coarsest` it would say too little, so the budget is larger there."""
        early, lasting, overdraft = self._budget
        share = max(early * min(FULL_RATE_FOR / (now - self._began + 1), 1), lasting)
        share *= _WHEN_COARSE if self._mean() > coarsest else 1
        # On a busy machine one wait may be very long, and says nothing about the rate.
        debt = max(self._debt - share * (now - self._charged_at), 0) + min(cost, overdraft / 8)
        self._debt, self._charged_at = min(debt, _MOST_DOUBLINGS * overdraft), now
        return self._mean()

    def _mean(self) -> float:
        return self._least * (1 << int(self._debt / self._budget.overdraft))
