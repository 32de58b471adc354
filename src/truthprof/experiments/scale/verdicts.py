"""Fits each function's growth, and tells the causes from the callers that merely contain them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from truthprof.experiments.scale.measures import Measures, Times
from truthprof.model.counts import Count, Function
from truthprof.model.growth import Amount, Growth, fit, mean_of
from truthprof.model.origin import Origin, origin_of
from truthprof.model.profile import Frame
from truthprof.model.statistics import Estimate

#: Its own lines take ever longer; or it is called ever more often; or it only calls something that grows.
Verdict = Literal["work", "calls", "contains"]

#: Caches and `n log n` alone bring an exponent to about 1.2.
_FLAGGED_FROM, _PROVEN_ABOVE = 1.3, 1.1
_LEAST_RISE = 1.5
#: Of the time at the largest size.
_WORTH_FITTING, _WORTH_FLAGGING = 0.002, 0.01
#: No program follows a power more closely than this.
_NOISE_OF_TIMES, _NOISE_OF_COUNTS, _GRAIN_OF_COUNTS = 0.05, 0.005, 0.05


class Scaling(NamedTuple):
    #: At its first line.
    frame: Frame
    #: With resumes. None stands for what is too small or too rare to fit.
    calls: Growth | None
    own: Growth | None
    time: Growth | None
    verdict: Verdict | None
    #: At the largest size: the line of its own that took longest, and the line that called it most.
    line: Frame | None
    caller: Frame | None

    @property
    def is_cause(self) -> bool:
        return self.verdict in ("work", "calls")

    @property
    def telling(self) -> Growth:
        """The growth that the verdict rests on."""
        growth = self.calls if self.verdict == "calls" else self.own if self.verdict == "work" else self.time
        assert growth
        return growth


class Outcome(NamedTuple):
    title: str
    runs: list[int]
    whole: Growth
    #: Causes first, and then by their time at the largest size.
    functions: list[Scaling]
    notes: list[str]


def judge(title: str, measures: Sequence[Measures], notes: list[str]) -> Outcome:
    whole, last = _fit_times(measures, lambda run: run.whole), measures[-1]
    timed = {function for run in last.runs for function in run.inclusive}
    lines: dict[Function, dict[Frame, float]] = defaultdict(lambda: defaultdict(float))
    for run in last.runs:
        for frame, seconds in run.lines.items():
            lines[frame.function_key][frame] += seconds
    found = (_scaling(key, measures, whole.amounts[-1].value, lines[key]) for key in sorted(timed | last.counts.keys()))
    functions = sorted(filter(None, found), key=_importance, reverse=True)
    return Outcome(title, [len(one.runs) for one in measures], whole, functions, notes)


def is_superlinear(growth: Growth | None) -> bool:
    if growth is None or growth.amounts[-1].value < _LEAST_RISE * growth.amounts[0].value:
        return False
    return growth.exponent.value >= _FLAGGED_FROM and growth.exponent.low > _PROVEN_ABOVE


def at_the_end(growth: Growth | None) -> float:
    return growth.amounts[-1].value if growth else 0


def _importance(scaling: Scaling) -> tuple[bool, float, float]:
    own_counts = scaling.verdict == "work"
    return scaling.is_cause, at_the_end(scaling.own if own_counts else scaling.time), at_the_end(scaling.calls)


def _scaling(key: Function, measures: Sequence[Measures], whole: float, lines: dict[Frame, float]) -> Scaling | None:
    def time_of(part: Callable[[Times], dict[Function, float]]) -> Growth | None:
        runs = measures[-1].runs
        is_large = sum(part(run).get(key, 0) for run in runs) > _WORTH_FITTING * whole * len(runs)
        return _fit_times(measures, lambda run: part(run).get(key, 0)) if is_large else None

    name, file, first_line = key
    if not file:
        return None
    own, time = time_of(lambda run: run.own), time_of(lambda run: run.inclusive)
    counts = [one.counts.get(key) for one in measures]
    entries = [count.calls + count.resumes if count else 0 for count in counts]
    if not (time or entries[-1] > entries[0] or (entries[-1] and origin_of(file) is Origin.OWN)):
        return None
    calls = _fit_counts([one.size for one in measures], entries) if entries[-1] else None
    caller = _chief_caller(counts[-1])
    verdict: Verdict | None = None
    # A library's inner functions are called often only because its outer ones are.
    is_users_doing = own or Origin.OWN in (origin_of(file), origin_of(caller.file if caller else ""))
    matters = entries[-1] >= measures[-1].size or at_the_end(time) >= _WORTH_FLAGGING * whole
    if is_superlinear(calls) and is_users_doing and matters:
        verdict = "calls"
    elif is_superlinear(own) and at_the_end(own) >= _WORTH_FLAGGING * whole:
        verdict = "work"
    elif is_superlinear(time) and at_the_end(time) >= _WORTH_FLAGGING * whole and is_users_doing:
        verdict = "contains"
    line = max(lines, key=lines.__getitem__, default=None)
    return Scaling(Frame(name, file, "", first_line, first_line), calls, own, time, verdict, line, caller)


def _chief_caller(count: Count | None) -> Frame | None:
    return max(count.callers, key=lambda one: one.calls + one.resumes).frame if count and count.callers else None


def _fit_times(measures: Sequence[Measures], seconds: Callable[[Times], float]) -> Growth:
    amounts = [
        mean_of(list(map(seconds, one.runs)), max(run.grain for run in one.runs), _NOISE_OF_TIMES) for one in measures
    ]
    return fit([one.size for one in measures], amounts)


def _fit_counts(sizes: list[int], entries: list[int]) -> Growth:
    amounts = [Amount(count, _GRAIN_OF_COUNTS, _NOISE_OF_COUNTS) for count in entries]
    return Growth(sizes, amounts, Estimate(0, 0, 0), entries[0], 0) if len(set(entries)) == 1 else fit(sizes, amounts)
