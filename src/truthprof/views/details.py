"""What more can be said of a finding's samples: their states, calls, arguments, and who held whom up."""

from typing import NamedTuple

import numpy as np

from truthprof.model.activity import Activity
from truthprof.model.arrays import Flags, Floats, Ids, sum_by
from truthprof.model.profile import Frame
from truthprof.model.stacks import look_up
from truthprof.model.statistics import Estimate
from truthprof.model.tally import Tally
from truthprof.model.vocabulary import ARGUMENTS, GC_BLAME, SYSCALL, UNKNOWN_HOLDER, Cause, State

#: What makes up less of a finding than this is not named.
WORTH_NAMING = 0.15
_MOST_NAMED = 2
_CONTENTION = {"lock": Cause.LOCK, "gil": Cause.GIL}


class Blamed(NamedTuple):
    """The waits of other threads that are charged to a finding."""

    kind: str
    estimate: Estimate
    victims: list[Frame]


class Details(NamedTuple):
    #: Shares of the finding.
    states: dict[State, float]
    activities: dict[Activity, float]
    native: float
    #: The commonest, as the labels give them.
    calls: list[tuple[str, Estimate]]
    arguments: list[tuple[str, Estimate]]
    blamed: list[Blamed]
    #: For a wait: the lines that held it up, each with its share of the wait.
    holders: list[tuple[Frame, float]]
    #: How often it blocked an event loop, and the seconds of the longest time. Pooled samples do not say.
    blockings: int
    longest_blocking: float


class Detailer:
    def __init__(self, tally: Tally, line_of_stack: Ids) -> None:
        """`line_of_stack` gives the frame of the line that each stack is charged to."""
        self._tally, self._line = tally, line_of_stack
        self._activities = tally.profile.samples.activities()
        self._blames = {
            kind: tally.of(name)
            for kind in _CONTENTION
            if tally.metric in ("blame", name := f"{kind}-blame") and tally.profile.has(name)
        }

    def of(self, chosen: Flags) -> Details:
        tally, rows = self._tally, np.flatnonzero(chosen & (self._tally.weights > 0))
        samples, weights = tally.profile.samples, tally.weights[rows]
        shares = weights / weights.sum()
        # A line that is blamed for others' waits still has its own states.
        own = np.flatnonzero(chosen & (samples.stack >= 0)) if tally.metric == "blame" else rows
        time = samples.weights["wall" if tally.metric == "blame" else tally.metric][own]
        time = time / (time.sum() or 1)
        states, doing = sum_by(samples.state[own], time, len(State)), sum_by(self._activities[own], time, 0)
        native = time[(samples.cause[own] == Cause.NATIVE) & (samples.state[own] == State.RUNNING)].sum()
        has_steps = "loop-block" in samples.weights and not tally.profile.known.pooled
        blocking = rows[samples.weights["loop-block"][rows] > 0] if has_steps else rows[:0]
        lengths = sum_by(np.unique(samples.step[blocking], return_inverse=True)[1], samples.duration[blocking], 0)
        return Details(
            dict(zip(State, states.tolist(), strict=True)),
            {
                Activity(number): float(doing[number])
                for number in np.flatnonzero(doing).tolist()
                if tally.unit == "seconds" and tally.metric not in (GC_BLAME, *tally.profile.gaps)
            },
            float(native),
            self._commonest(SYSCALL, chosen, rows, shares),
            self._commonest(ARGUMENTS, chosen, rows, shares),
            [blamed for kind in self._blames if (blamed := self._blamed(kind, chosen, rows, float(weights.sum())))],
            self._holders(rows, shares),
            len(lengths),
            float(lengths.max(initial=0)),
        )

    def _commonest(self, key: str, chosen: Flags, rows: Ids, shares: Floats) -> list[tuple[str, Estimate]]:
        profile, numbers = self._tally.profile, dict[str | None, int]({None: 0})
        value, used = (
            np.zeros(len(profile.label_sets), np.int64),
            np.flatnonzero(np.bincount(profile.samples.labels[rows])),
        )
        value[used] = [numbers.setdefault(profile.label_sets[n].get(key), len(numbers)) for n in used.tolist()]
        names, totals = list(map(str, numbers)), sum_by(value[profile.samples.labels[rows]], shares, len(numbers))
        totals[0] = 0
        return [
            (names[number], self._tally.estimate(chosen & (value == number)[profile.samples.labels]))
            for number in _largest(totals)
        ]

    def _blamed(self, kind: str, chosen: Flags, rows: Ids, whole: float) -> Blamed | None:
        profile, estimate = self._tally.profile, self._blames[kind].estimate(chosen)
        if estimate.value < WORTH_NAMING * whole:
            return None
        samples, holding = profile.samples, np.zeros(len(profile.stacks) + 1, bool)
        holding[samples.stack[rows]] = True
        victims = holding[samples.holder] & (samples.cause == _CONTENTION[kind]) & (samples.stack >= 0)
        totals = sum_by(self._line[samples.stack[victims]], samples.weights["wall"][victims], 1)
        return Blamed(kind, estimate, [profile.frames[line] for line in _largest(totals / (totals.sum() or 1))])

    def _holders(self, rows: Ids, shares: Floats) -> list[tuple[Frame, float]]:
        profile = self._tally.profile
        waits = np.isin(self._activities[rows], (Activity.LOCK, Activity.GIL)) & (
            profile.samples.observations[rows] > 0
        )
        if shares[waits].sum() < WORTH_NAMING or self._tally.metric.endswith("-blame"):
            return []
        totals = (
            sum_by(look_up(self._line, profile.samples.holder[rows[waits]]) + 1, shares[waits], 1) / shares[waits].sum()
        )
        return [
            (profile.frames[line - 1] if line else Frame(UNKNOWN_HOLDER), float(totals[line]))
            for line in _largest(totals)
        ]


def _largest(shares: Floats) -> list[int]:
    return [number for number in np.argsort(-shares)[:_MOST_NAMED].tolist() if shares[number] >= WORTH_NAMING]
