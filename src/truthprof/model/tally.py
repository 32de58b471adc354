"""Adds a metric up over groups of samples, and gives each sum its interval."""

import copy
from collections.abc import Callable
from typing import NamedTuple, get_args

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.model.activity import NAMES, Activity
from truthprof.model.arrays import Flags, Floats, Ids, first_of_each, sum_by
from truthprof.model.idleness import idle_rows, idle_threads
from truthprof.model.profile import CELLS, Frame, Profile, Thread
from truthprof.model.stacks import Stacks, look_up
from truthprof.model.statistics import Estimate, event_margins, margins, moments, window_margins
from truthprof.model.transforms import leave_out
from truthprof.model.vocabulary import ARGUMENTS, SYSCALL, THREAD_STATE, Grouping


class Row(NamedTuple):
    function: str
    file: str
    line: int
    self: float
    inclusive: Estimate
    source: str = ""
    stack: list[Frame] | None = None
    thread: Thread | None = None
    #: A key and its value.
    label: tuple[str, str] | None = None


class Tally:
    def __init__(self, profile: Profile, metric: str, fold_idle: bool = False) -> None:
        #: As it was given; `profile` lacks what is folded away.
        self.whole = profile
        self.idle = idle_rows(profile)
        self.idle_threads = idle_threads(profile, self.idle)
        self.profile = leave_out(profile, self.idle) if fold_idle and self.idle.any() else profile
        self._weigh(metric)
        # Idle threads are a population of their own. They say nothing about the shares within the others.
        in_idle_thread = self.idle_threads[profile.samples.thread]
        self._populations = [rows for rows in (in_idle_thread, ~in_idle_thread) if rows.any()]

    def of(self, metric: str) -> "Tally":
        """The same for another metric."""
        other = copy.copy(self)
        other._weigh(metric)
        return other

    def _weigh(self, metric: str) -> None:
        whole = self.whole
        self.weights = self.profile.weights(metric)
        self.metric, self.unit, self.total = metric, whole.units[metric], float(self.weights.sum())
        self.folded = whole.total(metric) - self.total if self.profile is not whole else 0.0
        self.moments = moments(whole.samples, whole.population(metric)) if whole.known.quality else []
        swings = self.weights * whole.samples.swing if whole.known.pooled else np.zeros(0)
        self._cells = [swings * (whole.samples.cell == cell) for cell in range(CELLS)] if swings.any() else []
        self._counts = whole.samples.weights[metric] > 0 if metric in whole.partial else None

    def estimate(self, rows: Flags) -> Estimate:
        rows = rows & (self.profile.samples.stack >= 0)
        return Estimate(*self._estimates(lambda values: np.array([values[rows].sum()]))[0].tolist())

    def whole_estimate(self) -> Estimate:
        return self.estimate(np.ones(len(self.weights), bool))

    def rows(self, grouping: Grouping, limit: int | None = None) -> list[Row]:
        """Ordered by their own weight, and then by their inclusive weight."""
        frames, stacks = self.profile.frames, self.profile.stacks
        if grouping not in get_args(Grouping):
            raise TruthprofError(f"cannot group by {grouping!r}, only by {', '.join(get_args(Grouping))}")
        if grouping == "state" and any(THREAD_STATE in labels for labels in self.profile.label_sets):
            return self.label_rows(THREAD_STATE, limit)
        if grouping == "state":
            return self._state_rows(limit)
        if grouping in ("label", SYSCALL, ARGUMENTS):
            return self.label_rows(None if grouping == "label" else grouping, limit)
        if grouping == "thread":
            return self._thread_rows(limit)
        lines = first_of_each(frame.line_key for frame in frames)
        if grouping == "stack":
            return self._stack_rows(*stacks.rebuilt(lines), limit)
        keys = lines if grouping == "line" else first_of_each(frame.function_key for frame in frames)
        keys = keys[stacks.frame]
        outermost = stacks.outermost(keys)
        own = sum_by(keys, self.profile.by_stack(self.weights), len(frames))
        estimates = self._estimates(
            lambda values: sum_by(keys, stacks.subtree_sums(self.profile.by_stack(values)) * outermost, len(frames))
        )
        if self.profile.counted and self.profile.gaps.get(self.metric) == 0:
            estimates = np.column_stack([own, own, own])
        stated = self.profile.stated.get(self.metric, {})
        if stated and grouping == "line":  # A function's total is a line's only if it has no other.
            places = np.bincount(first_of_each(frame.function_key for frame in frames))
            stated = {frame_id: inclusive for frame_id, inclusive in stated.items() if places[frame_id] == 1}
        for frame_id, inclusive in stated.items():
            estimates[frame_id, 0] = min(max(inclusive, own[frame_id]), self.total)
        return [
            Row(*frame.line_key, float(own[key]), estimate, frame.source)
            if grouping == "line"
            else Row(*frame.function_key, float(own[key]), estimate)
            for key, estimate in _ranked(estimates, own, limit)
            for frame in [frames[key]]
        ]

    def _thread_rows(self, limit: int | None) -> list[Row]:
        samples, threads = self.profile.samples, self.profile.threads
        totals = sum_by(samples.thread, self.weights, len(threads))
        whole = sum_by(samples.thread, samples.weights[self.metric], len(threads))
        estimates = self._estimates(lambda values: sum_by(samples.thread, values * (samples.stack >= 0), len(threads)))
        # The whole of a thread is no sample: it is known but for the period at each end of its life.
        period = self.profile.lifetimes()
        period /= np.maximum(sum_by(samples.thread, samples.observations, len(threads)), 1)
        exact = np.column_stack([totals, np.maximum(totals - 2 * period, 0), totals + 2 * period])
        known = self.profile.known
        if known.quality and not known.pooled and self.metric in ("wall", "cpu"):
            estimates = np.where((totals == whole)[:, None], exact, estimates)
        return [
            Row(threads[key].name, "", 0, estimate.value, estimate, thread=threads[key])
            for key, estimate in _ranked(estimates, totals, limit)
        ]

    def _state_rows(self, limit: int | None) -> list[Row]:
        samples, provenance = self.profile.samples, self.profile.provenance
        if not self.profile.known.quality:
            raise TruthprofError(f"this {provenance.capture} file does not say what state its samples were in")
        doing = samples.activities()
        estimates = self._estimates(lambda values: sum_by(doing, values * (samples.stack >= 0), len(Activity)))
        return [
            Row(NAMES[Activity(key)], "", 0, found.value, found)
            for key, found in _ranked(estimates, estimates[:, 0], limit)
        ]

    def label_rows(self, only: str | None, limit: int | None) -> list[Row]:
        """By one key, or else by each of the program's own: a sample then counts towards each of its labels."""
        samples, label_sets = self.profile.samples, self.profile.label_sets
        numbers: dict[tuple[str, str] | None, int] = {}
        members = []
        for place, labels in enumerate(label_sets):
            pairs = [
                pair for pair in labels.items() if (pair[0] == only if only else pair[0] not in (SYSCALL, THREAD_STATE))
            ]
            members += [(place, numbers.setdefault(pair, len(numbers))) for pair in pairs or (None,)]
        sets, groups = np.array(members).T
        estimates = self._estimates(
            lambda values: sum_by(
                groups, sum_by(samples.labels, values * (samples.stack >= 0), len(label_sets))[sets], 0
            )
        )
        named = list(numbers)
        return [
            Row(
                "=".join(label[bool(only) :]) if label else f"[no {only or 'label'}]",
                "",
                0,
                estimate.value,
                estimate,
                label=label,
            )
            for key, estimate in _ranked(estimates, estimates[:, 0], limit)
            for label in [named[key]]
        ]

    def _stack_rows(self, stacks: Stacks, new_ids: Ids, limit: int | None) -> list[Row]:
        groups = look_up(new_ids, self.profile.samples.stack) + 1
        estimates = self._estimates(lambda values: sum_by(groups, values, len(stacks) + 1)[1:])
        rows = []
        for key, estimate in _ranked(estimates, estimates[:, 0], limit):
            path = [self.profile.frames[frame] for frame in stacks.path(key)]
            rows.append(Row(*path[-1].line_key, estimate.value, estimate, path[-1].source, stack=path))
        return rows

    def _estimates(self, add_up: Callable[[Floats], Floats]) -> Floats:
        """A value, a low and a high for each group that `add_up` sums a column into. Unknown bounds are nan."""
        value = add_up(self.weights)
        if not self.profile.known.quality:
            return np.column_stack([value, value * np.nan, value * np.nan])
        below, above = self._margins(add_up, value)
        if self._cells:
            part, whole = np.array(list(map(add_up, self._cells))), np.array([cell.sum() for cell in self._cells])
            unwatched = window_margins(part, whole, value / self.total)
            below, above = np.hypot(below, unwatched), np.hypot(above, unwatched)
        return np.column_stack([value, np.maximum(value - below, 0), value + above])

    def _margins(self, add_up: Callable[[Floats], Floats], value: Floats) -> tuple[Floats, Floats]:
        """Within the time that was watched."""
        if self.metric in self.whole.gaps:
            return event_margins(np.array([value, add_up(self.moments[1])]), self.whole.gaps[self.metric])
        below, above = np.zeros_like(value), np.zeros_like(value)
        for rows in self._populations:
            columns = [column * rows for column in self.moments]
            part = np.array([add_up(column if self._counts is None else column * self._counts) for column in columns])
            down, up = margins(part, np.array([column.sum() for column in columns]))
            below, above = np.hypot(below, down), np.hypot(above, up)
        return below, above


def _ranked(estimates: Floats, own: Floats, limit: int | None) -> list[tuple[int, Estimate]]:
    order = np.lexsort((-estimates[:, 0], -own))
    order = order[estimates[order, 0] > 0][:limit]
    return [(key, Estimate(*values)) for key, values in zip(order.tolist(), estimates[order].tolist(), strict=True)]
