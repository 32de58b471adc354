"""Audits a profiler on the calibration programs, spending its runs where the answer is still open."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from truthprof.experiments.audit.cases import Bias, Case, Need
from truthprof.experiments.audit.profilers import Failure, Profiler
from truthprof.experiments.audit.rounds import Round, play
from truthprof.experiments.audit.scoring import Score, score, unmet_need

_MOST_FOLLOW_UPS, _LONGER = 3, 3
_URGENT, _WORTH_A_LOOK = 0.6, 0.25
#: A profiler is given up after this many failures in a row, and a case after this many of its own. Some profilers
#: often fail as they start, which costs little. A hang costs much, and counts as several.
_FAILURES_IN_A_ROW, _FAILURES_OF_A_CASE, _A_HANG = 12, 8, 4


class Effort(NamedTuple):
    runs: int
    seconds: float
    #: For one profiler. No round starts that would probably end later.
    budget: float = math.inf


FULL, QUICK = Effort(3, 1.2), Effort(2, 0.4, 55)


@dataclass
class Result:
    case: Case
    rounds: list[Round] = field(default_factory=list)
    score: Score | None = None
    not_applicable: Need | None = None
    failures: list[Failure] = field(default_factory=list)

    @property
    def status(self) -> str:
        if self.not_applicable:
            return "not applicable"
        if self.score is None:
            return "not run" if not self.failures else "hung" if self.failures[-1].hung else "crashed"
        if self.score.biases:
            return "biased"
        return "unclear" if self.suspicion() >= 1 else "passed"

    def suspicion(self, apart_from: Collection[Bias] = ()) -> float:
        """How near the likeliest unproven bias is to being proven."""
        suspected = self.score.suspected if self.score else {}
        return max((level for bias, level in suspected.items() if bias not in apart_from), default=0)


class Audit(NamedTuple):
    profiler: Profiler
    results: list[Result]
    seconds: float

    @property
    def biases(self) -> dict[Bias, list[str]]:
        """Each with the cases that showed it."""
        found: dict[Bias, list[str]] = {}
        for result in self.results:
            for bias in result.score.biases if result.score else []:
                found.setdefault(bias, []).append(result.case.name)
        return found

    @property
    def trusted(self) -> bool:
        return {result.status for result in self.results} - {"not applicable", "not run"} == {"passed"}

    def topics(self, status: str) -> list[str]:
        """The kinds of program all of whose cases, where they apply, clearly came out this way."""
        outcomes: dict[str, set[str]] = {}
        for result in self.results:
            doubtful = result.suspicion() > _WORTH_A_LOOK
            outcomes.setdefault(result.case.topic, set()).add("unclear" if doubtful else result.status)
        return [topic for topic, seen in outcomes.items() if (seen - {"not applicable"} or seen) == {status}]


def audit(profiler: Profiler, cases: Sequence[Case], effort: Effort, announce: Callable[[str, float], None]) -> Audit:
    """`announce` gets each case's name as it starts, and the share of the work that is done."""
    began, results = time.monotonic(), [Result(case) for case in cases]
    for result in results:
        result.not_applicable = next((need for need in result.case.needs if profiler.is_known_to_lack(need)), None)
    failures_in_a_row, overhead = 0, 0.0
    while failures_in_a_row < _FAILURES_IN_A_ROW and (step := _next_step(results, effort)):
        result, seconds = step
        started = time.monotonic()
        if started - began + 1.5 * seconds + overhead > effort.budget:
            break
        planned = [min(len(r.rounds), effort.runs) / effort.runs for r in results if not r.not_applicable]
        announce(result.case.name, max(sum(planned) / len(planned), (started - began) / effort.budget))
        try:
            _add(result, profiler, played := play(profiler, result.case, seconds))
            failures_in_a_row, overhead = 0, time.monotonic() - started - played.asked
        except Failure as failure:
            result.failures.append(failure.with_traceback(None))
            failures_in_a_row += _gravity([failure])
    return Audit(profiler, results, time.monotonic() - began)


def _gravity(failures: list[Failure]) -> int:
    return sum(_A_HANG if failure.hung else 1 for failure in failures)


def _add(result: Result, profiler: Profiler, played: Round) -> None:
    if (
        (profiler.lacks is None or result.case.metric)
        and not result.rounds
        and (need := unmet_need(result.case, played))
    ):
        result.not_applicable = need
        return
    result.rounds.append(played)
    result.score = score(result.case, result.rounds)


def _next_step(results: list[Result], effort: Effort) -> tuple[Result, float] | None:
    """In case time runs out, the runs that could add a bias to the verdict come first."""
    proven = Counter(bias for result in results if result.score for bias in result.score.biases)
    open_cases = [r for r in results if not r.not_applicable and _gravity(r.failures) < _FAILURES_OF_A_CASE]
    open_cases = [r for r in open_cases if len(r.rounds) < effort.runs + _MOST_FOLLOW_UPS]
    open_cases.sort(key=lambda result: (len(result.rounds), -result.suspicion()))
    urgent = [result for result in open_cases if result.suspicion(proven) > _URGENT]
    queue = [
        *(result for result in urgent if len(result.rounds) == 1),
        *(result for result in open_cases if not result.rounds and not result.failures),
        # Two runs can agree by luck, and chance is judged by how they differ.
        *(r for r in open_cases if len(r.rounds) == 2 and r.score and 1 in map(proven.get, r.score.biases)),
        *urgent,
        *(result for result in open_cases if len(result.rounds) < effort.runs),
        *(result for result in open_cases if result.suspicion() > _WORTH_A_LOOK),
    ]
    return (queue[0], effort.seconds * (_LONGER if len(queue[0].rounds) >= effort.runs else 1)) if queue else None
