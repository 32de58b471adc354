"""Decides which experiment comes next and when there have been enough, whatever the unit of progress."""

import math
import os
import random
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from truthprof.experiments.causal.candidates import Candidate
from truthprof.experiments.causal.stage import Point, Reading
from truthprof.model.speedups import Curve, curve_of
from truthprof.probe.causal.board import Setting

SPEEDUPS = (0.0, 0.25, 0.5, 0.75, 1.0)
#: What stands in for 100% where that would stop the program, as it does for code that is always running.
_NEARLY_ALL = 0.9
FEWEST_ROUNDS, _ROUNDS_TO_SETTLE = 3, 5
#: A curve is settled with margins as small as the first, or as the second if it is clear of the other curves too.
_TIGHT, _LOOSE = 0.015, 0.03
#: Timing a visit takes some microseconds. That must be a small part of the visit, or else of the run.
_BRIEF, _FREQUENT, _ENOUGH_VISITS = 150e-6, 3000, 100
_NEGLIGIBLE, _OVERLOADED, _SATURATED = 0.005, 1.02, 0.93


class Observation(NamedTuple):
    #: Virtual seconds for a unit of progress, by the points that were reached.
    times: Mapping[Point, float]
    events: float
    #: The real and the virtual seconds that it lasted, and the target's own seconds in them.
    real: float
    virtual: float
    inside: float
    #: The seconds for which it would have needed all the CPUs or one process's GIL, whichever is more.
    demand: float
    steady: bool = True


class Miss(Enum):
    """Why an experiment gave no observation."""

    TOO_BRIEF = auto()
    STALLED = auto()
    SPOILT = auto()
    #: The program has ended, or the time is up.
    OVER = auto()


#: Given the number of rounds that the target has had.
Experimenter = Callable[[Setting, int], Observation | Miss]


def observation(first: Reading, last: Reading, times: Mapping[Point, float], events: float) -> Observation:
    gil = max((after - before for before, after in zip_longest(first.gil, last.gil, fillvalue=0)), default=0)
    demand, real = max(gil, (last.cpu - first.cpu) / len(os.sched_getaffinity(0))), last.time - first.time
    return Observation(times, events, real, real - (last.delay - first.delay), last.inside - first.inside, demand)


def slowness(setting: Setting) -> float:
    """How many times as long the pauses can make the program take. At 100% there is no bound to allow for."""
    return 1 / (1 - setting.speedup) if setting.speedup < 1 else 1


def is_too_brief(setting: Setting, first: Reading, last: Reading) -> bool:
    visits = last.visits - first.visits
    often = visits > max(_ENOUGH_VISITS, _FREQUENT * (last.time - first.time))
    return often and not setting.spread and last.inside - first.inside < _BRIEF * visits


class Subject:
    """A candidate, and all that has been observed of it."""

    def __init__(self, candidate: Candidate, asked_for: bool) -> None:
        self.candidate, self.asked_for = candidate, asked_for
        #: Each has an observation for each of SPEEDUPS.
        self.rounds: list[list[Observation]] = []
        self.is_brief = self.is_extrapolated = False

    @property
    def share(self) -> float:
        if not self.rounds:
            return self.candidate.share
        inside, real = np.sum([(round[0].inside, round[0].real) for round in self.rounds], axis=0)
        return min(float(inside / real) / self.candidate.concurrency, 1)

    def setting(self, speedup: float) -> Setting:
        setting = self.candidate.setting._replace(speedup=min(speedup, _NEARLY_ALL if self.is_extrapolated else 1))
        return setting._replace(spread=max(self.candidate.spread, 1e-6), blocked=0) if self.is_brief else setting

    def curve(self, point: Point, overhead: float = 0) -> Curve | None:
        """`overhead` is the part of each time that the probe took."""
        rounds = [round for round in self.rounds if all(point in seen.times for seen in round)]
        if not rounds:
            return None
        times = np.array([[seen.times[point] for seen in round] for round in rounds])
        demand, virtual = np.array([[(seen.demand, seen.virtual) for seen in round] for round in rounds]).sum(axis=0).T
        # Threads that pause at different times can pass the GIL or a CPU around, where it should have stood idle.
        # But neither can be busy for more than all of the time.
        load = demand / np.maximum(virtual, 1e-9)
        load /= load[0] if load[0] > _SATURATED else 1
        times *= np.where(load > _OVERLOADED, load, 1)
        weights = np.array([[sum(seen.events for seen in round)] for round in rounds])  # Later rounds are longer.
        doubt = self.candidate.spread_margin * self.is_brief
        return curve_of(SPEEDUPS, np.maximum(times - overhead, 1e-12) * weights, doubt)


class Study:
    def __init__(self, subjects: Sequence[Subject], point: Point) -> None:
        self.subjects, self.point = list(subjects), point
        self.experiments = 0
        self.overhead = 0.0

    def run(self, experiment: Experimenter, is_late: Callable[[], bool], show: Callable[[Subject], None]) -> None:
        """Once it `is_late`, only subjects that have had too few rounds for an interval go on."""
        while waiting := self.unsettled():
            for subject in waiting:
                if is_late() and len(subject.rounds) >= FEWEST_ROUNDS:
                    if all(len(other.rounds) >= FEWEST_ROUNDS for other in self.subjects):
                        return
                    continue
                show(subject)
                if self._round(subject, experiment) is Miss.OVER:
                    return

    def curves(self) -> dict[Subject, Curve]:
        return {subject: curve for subject in self.subjects if (curve := subject.curve(self.point, self.overhead))}

    def unsettled(self) -> list[Subject]:
        curves = self.curves()

        def is_settled(subject: Subject) -> bool:
            if len(subject.rounds) < _ROUNDS_TO_SETTLE:
                return False
            mine, others = curves[subject], [curve.overall for other, curve in curves.items() if other is not subject]
            is_clear = all(other.high < mine.overall.low or other.low > mine.overall.high for other in others)
            # No number of rounds makes up for the doubt in a brief target's share.
            floor = subject.is_brief * subject.candidate.spread_margin * abs(mine.gains[-1].value)
            return mine.widest_margin <= math.hypot(_LOOSE if is_clear and others else _TIGHT, floor)

        return [subject for subject in self.subjects if not is_settled(subject)]

    def _round(self, subject: Subject, experiment: Experimenter) -> Miss | None:
        seen: dict[float, Observation] = {}
        for speedup in random.sample(SPEEDUPS, len(SPEEDUPS)):
            outcome = experiment(subject.setting(speedup), len(subject.rounds))
            if outcome is Miss.STALLED and speedup == 1 and not subject.is_extrapolated:
                subject.is_extrapolated = True
                outcome = experiment(subject.setting(speedup), len(subject.rounds))
            if outcome is Miss.TOO_BRIEF:
                subject.is_brief, subject.rounds = True, []
            if isinstance(outcome, Miss):
                return outcome
            seen[speedup] = outcome
            self.experiments += 1
            idle = max(outcome.inside / outcome.real, subject.candidate.share) < _NEGLIGIBLE
            if idle and not subject.asked_for and not subject.rounds and len(seen) == 1:
                self.subjects.remove(subject)  # It only waits for other threads.
                return None
        if subject.is_extrapolated:
            seen[1] = _extrapolated(seen[SPEEDUPS[-2]], seen[1])
        subject.rounds.append([seen[speedup] for speedup in SPEEDUPS])
        return None


def _extrapolated(lower: Observation, upper: Observation) -> Observation:
    reach = (1 - _NEARLY_ALL) / (_NEARLY_ALL - SPEEDUPS[-2])
    times = {p: max(time + reach * (time - lower.times[p]), 0) for p, time in upper.times.items() if p in lower.times}
    return upper._replace(times=times)
