"""What changed between two sides, each of one or several recordings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.model.alignment import align
from truthprof.model.arrays import Flags, Floats, divide, first_of_each, sum_by
from truthprof.model.idleness import idle_rows, process_time
from truthprof.model.noise import (
    Side,
    Windows,
    count_comparisons,
    differs_overall,
    judge,
    window_contrasts,
    window_parts,
)
from truthprof.model.origin import Origin, origin_of_frame
from truthprof.model.profile import CELLS, Frame, Profile
from truthprof.model.statistics import Estimate, variances
from truthprof.model.transforms import leave_out
from truthprof.model.vocabulary import LIVE, UNSAMPLED, State, Unit

Grain = Literal["function", "line"]

_MOST_CAUSES = 30
#: Of things that show a change about equally well, the user's own and then the innermost is named as its cause.
_ABOUT_EQUAL = 0.85
_GATED_SHARE, _WORTH_MENTIONING = 0.05, 0.2
#: These labels are a whole process's, as is any that every sample has.
_PROCESS_KEYS = ("service", "host", "container", "version")


class Change(NamedTuple):
    frame: Frame
    #: Whether it is the code's own amount, or includes what it calls.
    kind: Literal["inclusive", "self"]
    before: float
    after: float
    difference: Estimate
    #: The callers and callees in which the same change shows.
    echoes: tuple["Change", ...] = ()


class Comparison(NamedTuple):
    #: On one call tree, and without what is folded away. Pooled ones are scaled to one process-second.
    before: list[Profile]
    after: list[Profile]
    #: The metric that is compared, as each profile names it.
    metrics: list[str]
    unit: Unit
    grain: Grain
    #: The mean of each side.
    totals: tuple[float, float]
    comparisons: int
    changes: list[Change]
    #: How many times as much everything else took, if that stands out.
    overall: float | None
    notes: list[str]

    @property
    def repeated(self) -> bool:
        return len(self.before) > 1 and len(self.after) > 1

    @property
    def pooled(self) -> bool:
        return self.before[0].known.pooled

    def worst_rise(self) -> float:
        """As a fraction: of the total, by what is known to have changed, or of anything that was a fair part of it."""
        old, new = self.totals
        added = new - old if self.overall and self.repeated else sum(c.difference.value for c in self.changes)
        sizeable = [change for change in self.changes if change.before >= _GATED_SHARE * old > 0]
        return max([added / old if old else np.inf * bool(added), *(c.difference.value / c.before for c in sizeable)])


def compare(
    before: Sequence[Profile], after: Sequence[Profile], metric: str | None, grain: Grain, fold_idle: bool = True
) -> Comparison:
    metrics, notes = _common_metric([*before, *after], metric)
    originals = [*before, *after]
    if len({profile.known.pooled for profile in originals}) > 1:
        raise TruthprofError("cannot compare a pooled profile with a single run; `ingest` the run, and `query` it")
    profiles = align(originals)
    if fold_idle:  # On both sides alike, or what is folded on one would show as a change.
        idle = np.zeros(len(profiles[0].stacks) + 1, bool)
        for original, profile in zip(originals, profiles, strict=True):
            idle[profile.samples.stack[idle_rows(original)]] = True
        profiles = [leave_out(p, idle[p.samples.stack] & (p.samples.state == State.WAITING)) for p in profiles]
    if profiles[0].known.pooled:
        profiles = [_per_process_second(*pair) for pair in zip(profiles, metrics, strict=True)]
    unit = profiles[0].units[metrics[0]]
    search = _Search(profiles, metrics, len(before), grain, by_machine=unit != "bytes")
    changes = search.changes()
    remaining = search.remaining()
    old, new = (side.amount for side in remaining)
    if unit == "count" and not profiles[0].known.pooled:
        notes.append("These files hold counts, not times. If their rates differ, give each its size with --unit.")
    if not all(profile.known.sample_count for profile in profiles):
        notes.append("Not every file says how many samples it rests on, so its sampling error is unknown.")
    stands_out = old.mean() > _WORTH_MENTIONING * search.totals[0] and differs_overall(*remaining)
    if (doubt := max(map(_doubtful_share, profiles, metrics))) > _WORTH_MENTIONING:
        notes.append(f"In one recording {doubt:.0%} could belong to any code, as if unread. A change can hide there.")
        stands_out &= len(old) > 1 and len(new) > 1  # Else only shares could show that all moved alike.
    overall = float(new.mean() / old.mean()) if stands_out else None
    sides = profiles[: len(before)], profiles[len(before) :]
    return Comparison(*sides, metrics, unit, grain, search.totals, search.comparisons, changes, overall, notes)


def with_process_time(chosen: Profile, whole: Profile, labels: Sequence[tuple[str, str]]) -> Profile:
    """Some threads of a pooled profile, and the process time that goes with them and with the labels asked for.

    A filter of threads drops rows that measure that time. One of labels keeps those of processes that it is not about.
    """
    samples, sets = whole.samples, whole.label_sets
    used = [sets[number] for number in np.unique(samples.labels).tolist()]
    wanted = {pair for pair in labels if pair[0] in _PROCESS_KEYS or all(pair[0] in each for each in used)}
    in_process = np.array([wanted <= each.items() for each in sets], bool)[samples.labels]
    shown = leave_out(whole, ~np.isin(samples.thread, chosen.samples.thread))
    return replace(shown, samples=shown.samples.select(in_process))


def _doubtful_share(profile: Profile, metric: str) -> float:
    weights = profile.weights(metric) * (profile.samples.stack >= 0)
    return float(weights @ profile.samples.doubt / (weights.sum() or 1))


def _per_process_second(profile: Profile, metric: str) -> Profile:
    """Sides may cover very different amounts of time. Held memory is a mean already, and becomes that of a process."""
    if not (covered := float(process_time(profile).sum())):
        raise TruthprofError(f"{profile.title} has no main thread, so the process time that it covers is not known")
    scale, samples = (profile.elapsed if metric == LIVE else 1) / covered, profile.samples
    weights = {**samples.weights, metric: samples.weights[metric] * scale}
    gaps = {name: gap * scale if name == metric else gap for name, gap in profile.gaps.items()}
    return replace(profile, samples=replace(samples, weights=weights), gaps=gaps)


def _common_metric(profiles: Sequence[Profile], wanted: str | None) -> tuple[list[str], list[str]]:
    defaults = list(dict.fromkeys(profile.default_metric for profile in profiles))
    shared = [name for name in [*defaults, *profiles[0].units] if all(name in p.units for p in profiles)]
    metrics = [wanted or (shared[0] if shared else profile.default_metric) for profile in profiles]
    for profile, metric in zip(profiles, metrics, strict=True):
        profile.weights(metric)
    if len(units := {profile.units[metric] for profile, metric in zip(profiles, metrics, strict=True)}) > 1:
        advice = "; say what a count stands for with --unit" if "count" in units else ""
        raise TruthprofError(f"cannot compare {' with '.join(sorted(units))}{advice}")
    if wanted or len(defaults) == 1:
        return metrics, []
    outcome = (
        f"Only {metrics[0]}, which all of them have, is compared." if shared else "That alone may show as changes."
    )
    return metrics, [f"The files measure different things: {' and '.join(defaults)}. {outcome}"]


class _Search:
    """Names the clearest change, sets its samples aside, and looks again. So each change is counted once."""

    def __init__(self, profiles: list[Profile], metrics: list[str], split: int, grain: Grain, by_machine: bool) -> None:
        self._frames, self._stacks = profiles[0].frames, profiles[0].stacks
        self._split, self._by_machine = split, by_machine
        functions = first_of_each(frame.function_key for frame in self._frames)
        self._keys = (functions if grain == "function" else np.arange(len(self._frames)))[self._stacks.frame]
        self._outermost = self._stacks.outermost(self._keys)
        #: By recording. Where events were sampled, even an amount of nothing may have missed a few.
        self._gaps = np.array([p.gaps.get(metric, 0.0) for p, metric in zip(profiles, metrics, strict=True)])
        #: By recording, quantity and stack.
        self._sums = np.array([self._by_stack(*pair) for pair in zip(profiles, metrics, strict=True)])
        #: By recording, if pooled: the sums of the `window_parts` of its process time.
        self._times = [
            np.array([part.sum() for part in window_parts(profile.samples, process_time(profile))])
            for profile in profiles
            if profile.known.pooled
        ]
        #: By recording, what one sample weighs.
        self._steps = divide(self._sums[:, 1].sum(axis=1), self._sums[:, 0].sum(axis=1))
        old, new = np.split(self._sums[:, 0].sum(axis=1), [split])
        self.totals = float(old.mean()), float(new.mean())
        self._sums[:, :, np.array([frame.function == UNSAMPLED for frame in self._frames])[self._stacks.frame]] = 0
        self.comparisons = 0

    def remaining(self) -> tuple[Side, Side]:
        """All that has not been set aside, as one thing."""
        return self._as_sides(self._sums.sum(axis=2, keepdims=True))

    def changes(self) -> list[Change]:
        first = sides = self._sides()
        self.comparisons = count_comparisons(*sides)
        strength, margin = verdicts = judge(*sides, max(self.totals), self.comparisons, self._by_machine)
        unexplained, changes = strength > 1, list[Change]()
        while strength.max(initial=0) > 1 and len(changes) < _MOST_CAUSES:
            cause, earlier = self._cause(strength, sides), sides
            self._set_aside(cause)
            sides = self._sides()
            # An echo has lost most of its difference along with the cause's samples.
            echoes = unexplained & (abs(_difference(sides)) < abs(_difference(first)) / 2)
            unexplained &= ~echoes
            echoes[cause % len(self._frames) :: len(self._frames)] = False
            echoes[len(self._frames) :] &= ~echoes[: len(self._frames)]
            heard = tuple(self._change(int(place), first, verdicts.margin) for place in np.flatnonzero(echoes))
            changes.append(self._change(cause, earlier, margin)._replace(echoes=heard))
            strength, margin = judge(*sides, max(self.totals), self.comparisons, self._by_machine)
        return sorted(changes, key=lambda change: -abs(change.difference.value))

    @staticmethod
    def _by_stack(profile: Profile, metric: str) -> list[Floats]:
        weights = profile.weights(metric)
        variance = variances(profile.samples, weights) * profile.known.sample_count
        running = profile.samples.state != State.WAITING
        sums: list[Floats] = []
        for own, own_variance in [(weights, variance), (weights * running, variance * running)]:
            parts = window_parts(profile.samples, own) if profile.known.pooled else ()
            sums += map(profile.by_stack, chain([own, own_variance], parts))
        return sums

    def _sides(self) -> tuple[Side, Side]:
        """The things compared are each frame's inclusive amount, and then each frame's own."""

        def add_up(own: Floats) -> Floats:
            parts = self._stacks.subtree_sums(own) * self._outermost, own
            return np.concatenate([sum_by(self._keys, part, len(self._frames)) for part in parts])

        table = np.array([[add_up(quantity) for quantity in recording] for recording in self._sums])
        rest = table.shape[1] // 2
        wholes = self._sums[:, rest:].sum(axis=2, keepdims=True)
        others = wholes - table[:, rest:]
        table[:, rest:] = others
        if self._times:  # A side with few samples may have none of a thing that is as common there as on the other.
            usual = np.average(table[:, 0], axis=0, weights=[time[CELLS:].sum() for time in self._times])
            least = np.outer(self._steps, usual)
        else:  # So may one with a lower rate. At equal rates, the other side's own variance allows for that.
            least = np.outer(self._steps - self._steps.min(), table[self._steps.argmin(), 0])
        table[:, 1] = np.maximum(table[:, 1], least)
        table[:, 1] += 2 * self._gaps[:, None] ** 2
        table[:, ::rest] *= table[:, ::rest] > 1e-9 * max(self.totals)  # What rounding leaves of nothing.
        return self._as_sides(np.maximum(table, 0))

    def _as_sides(self, table: Floats) -> tuple[Side, Side]:
        """`table` is by recording, quantity and thing. The second half of the quantities are those of the rest."""

        def side(recordings: slice) -> Side:
            own, rest = np.split(table[recordings], 2, axis=1)
            windows = None
            if times := self._times[recordings]:
                amounts, rests = (np.array(list(map(window_contrasts, half[:, 2:], times))) for half in (own, rest))
                pairs = np.array(times)[:, CELLS:]
                windows = Windows(amounts, rests, float(pairs.sum()), max(int(np.count_nonzero(pairs)), 2))
            return Side(own[:, 0], own[:, 1], rest[:, 0], rest[:, 1], windows)

        return side(slice(self._split)), side(slice(self._split, None))

    def _cause(self, strength: Floats, sides: tuple[Side, Side]) -> int:
        size = (sides[0].amount.mean(axis=0) + sides[1].amount.mean(axis=0)) / max(self.totals)
        depth = np.zeros(len(self._frames), np.int64)
        np.maximum.at(depth, self._keys, np.arange(len(self._keys)))

        def preference(place: int) -> tuple[bool, float, int, int]:
            frame = self._frames[place % len(self._frames)]
            foreign = origin_of_frame(frame) is not Origin.OWN
            return foreign, round(size[place], 6), -int(depth[place % len(self._frames)]), place

        return min(
            np.flatnonzero((strength >= _ABOUT_EQUAL * strength.max()) & (strength > 1)).tolist(), key=preference
        )

    def _set_aside(self, place: int) -> None:
        chosen: Flags = self._keys == place % len(self._frames)
        self._sums[:, :, chosen if place >= len(self._frames) else self._stacks.nearest(chosen) >= 0] = 0

    def _change(self, place: int, sides: tuple[Side, Side], margins: Floats) -> Change:
        old, new = (float(side.amount[:, place].mean()) for side in sides)
        difference = Estimate(
            new - old, max(new - old - float(margins[place]), -old), new - old + float(margins[place])
        )
        kind: Literal["inclusive", "self"] = "self" if place >= len(self._frames) else "inclusive"
        return Change(self._frames[place % len(self._frames)], kind, old, new, difference)


def _difference(sides: tuple[Side, Side]) -> Floats:
    old, new = (side.amount.mean(axis=0) for side in sides)
    return np.asarray(new - old)
