"""Audits a profiler on the user's program, where no truth is known, by making known changes to it."""

import itertools
import math
import random
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.experiments.audit.cases import Bias, Need
from truthprof.experiments.audit.evidence import distance
from truthprof.experiments.audit.profilers import Failure, Profiler, crash
from truthprof.experiments.audit.reading import innermost, own_weights, time_metric
from truthprof.experiments.audit.targets import Choice, Target, choose, weights_within
from truthprof.experiments.injection import Account, Injection
from truthprof.experiments.trial import Conditions, run_trial
from truthprof.model.arrays import Floats, sum_by
from truthprof.model.profile import Profile
from truthprof.model.statistics import Estimate, mean_of_runs, slope_of_runs, student

SIZES = (0.5, 1.0, 1.5)
#: A slope may be this far from 1, and shares may move this many points, beyond chance.
_SLOPE_TOLERANCE, _MOVE_TOLERANCE = 0.05, 5
_SURE, _WORTH_NAMING = 0.998, 0.1
_PATIENCE, _SLOWEST = 30, 60


class Step(NamedTuple):
    asked: float
    account: Account
    #: The profiler's seconds for the target, and its own seconds for each function outside the target.
    reported: float
    outside: dict[str, float]


class Targeted(NamedTuple):
    target: Target
    steps: list[Step]
    slope: Estimate | None = None
    #: The functions that were given part of the added time, each with its slope.
    elsewhere: Sequence[tuple[str, float]] = ()

    @property
    def margin(self) -> float:
        """How far chance could have moved the slope. This is much surer than its 95% interval."""
        freedom = len(self.steps) - 2
        return (
            (self.slope.high - self.slope.value) * student(_SURE, freedom) / student(0.975, freedom)
            if self.slope
            else 0
        )

    @property
    def bias(self) -> Bias | None:
        if not self.slope or abs(self.slope.value - 1) <= _SLOPE_TOLERANCE + self.margin:
            return None
        return Bias.MISPLACED if self.elsewhere or self.slope.value > 1 else Bias.LOST_TIME


class Uniform(NamedTuple):
    achieved: float
    #: Points by which the shares moved, in the profiler's report and by the probe's own clock.
    moved: Estimate
    truly_moved: float
    #: Points between the reports of two runs that were slowed alike. None without repeats.
    chance: float | None

    @property
    def bias(self) -> Bias | None:
        beyond_chance = self.chance is not None and self.moved.low - self.truly_moved - self.chance > _MOVE_TOLERANCE
        return Bias.MISPLACED if beyond_chance else None


class ProgramAudit(NamedTuple):
    profiler: Profiler
    targeted: list[Targeted]
    uniform: Uniform | None = None
    failure: str = ""

    @property
    def biases(self) -> list[Bias]:
        found = [result.bias for result in self.targeted] + [self.uniform and self.uniform.bias]
        return list(dict.fromkeys(bias for bias in found if isinstance(bias, Bias)))

    @property
    def trusted(self) -> bool:
        return not self.failure and not self.biases and any(r.slope and r.margin < 1 for r in self.targeted)


class Program:
    """A Python command, and the code in it that is worth slowing down."""

    def __init__(self, arguments: Sequence[str], scout: Profiler, wanted: Sequence[str]) -> None:
        self._arguments = arguments
        with tempfile.TemporaryDirectory(prefix="truthprof-") as name:
            trial = scout.run(arguments, [], Path(name, "out"), Conditions())
            if trial.status:
                # Run it again without us, since our own report would hide its last words.
                alone = run_trial(shlex.join([scout.python, *arguments]), Conditions())
                raise TruthprofError(
                    f"the program must succeed, but ended with status {trial.status}: {alone.last_words}"
                )
            try:
                profile = scout.collect(Path(name, "out"), trial)[0]
            except Failure as failure:
                raise TruthprofError(f"cannot find the program's hot code: truthprof {failure}") from None
        self._python, self._patience = scout.python, _PATIENCE + _SLOWEST * trial.seconds
        self.choice: Choice = choose(profile, wanted, self._count_visits)

    def audit(self, profiler: Profiler, runs: int, show: Callable[[str, float], None]) -> ProgramAudit:
        """`show` gets each run's name as it starts, and the share of the work that is done."""
        done, planned = itertools.count(), runs * (len(self.choice.targeted) * (len(SIZES) + 1) + 2)

        def announce(step: str) -> None:
            show(step, next(done) / planned)

        targeted: list[Targeted] = []
        try:
            for target in self.choice.targeted:
                targeted.append(self._targeted(profiler, target, runs, announce))
            return ProgramAudit(profiler, targeted, self._uniform(profiler, runs, announce))
        except Failure as failure:
            return ProgramAudit(profiler, targeted, failure=str(failure))

    def _count_visits(self, targets: list[Target]) -> list[int]:
        with tempfile.TemporaryDirectory(prefix="truthprof-") as name:
            injection = Injection([target.site for target in targets], None, Path(name))
            trial = run_trial(
                shlex.join([self._python, *self._arguments]), Conditions(injection.environment, self._patience)
            )
            if trial.status != 0:
                raise TruthprofError(f"the program failed once its hot code was instrumented: {trial.last_words}")
            return [account.visits for account in injection.accounts()]

    def _run(
        self, profiler: Profiler, targets: list[Target], share: float
    ) -> tuple[list[Account], list[tuple[Profile, float]]]:
        """Each profile comes with the seconds that one of its units stands for."""
        with tempfile.TemporaryDirectory(prefix="truthprof-") as name:
            sites, out = [target.site for target in targets], Path(name, "out")
            injection = Injection(sites, share, Path(name))
            files = list(dict.fromkeys(site.file for site in sites))
            trial = profiler.run(self._arguments, files, out, Conditions(injection.environment, self._patience))
            profiles, accounts = profiler.collect(out, trial), injection.accounts()
        if not any(account.visits for account in accounts):
            raise crash(trial, "did not run the slowed code")
        # Bare counts can only be taken as shares of the whole run.
        return accounts, [
            (p, 1 if p.units[time_metric(p)] == "seconds" else trial.seconds / p.total(time_metric(p)))
            for p in profiles
        ]

    def _targeted(self, profiler: Profiler, target: Target, runs: int, announce: Callable[[str], None]) -> Targeted:
        if not target.site.is_function and Need.LINES in (profiler.lacks or ()):
            return Targeted(target, [])

        def step(share: float) -> Step:
            announce(f"{target.function} +{share:.0%}")
            (account,), profiles = self._run(profiler, [target], share)
            reported = sum(weights_within(profile, [target])[0] * unit for profile, unit in profiles)
            return Step(share, account, float(reported), _outside(profiles, target))

        steps = [step(0)]
        # Where bookkeeping alone would pass the smallest size, all sizes grow to stay clear of it.
        scale = max(1, math.ceil(3 * np.nan_to_num(steps[0].account.achieved)))
        sizes = [0.0] * (runs - 1) + [size * scale for size in SIZES] * runs
        steps += map(step, random.sample(sizes, len(sizes)))
        steps.sort(key=lambda step: step.asked)
        # Against all of the target's real time, so that drift in its own speed is not taken for error.
        slope = slope_of_runs([s.account.base + s.account.added for s in steps], [s.reported for s in steps])
        added = [s.account.added for s in steps]
        others = {name: slope_of_runs(added, [s.outside[name] for s in steps]) for name in steps[-1].outside}
        elsewhere = [(name, s.value) for name, s in others.items() if s.value > _WORTH_NAMING and s.low > 0]
        return Targeted(
            target, steps, slope, sorted(elsewhere, key=lambda pair: -pair[1])[:3] * (slope.value < 1 - _WORTH_NAMING)
        )

    def _uniform(self, profiler: Profiler, runs: int, announce: Callable[[str], None]) -> Uniform | None:
        targets = self.choice.uniform
        if len(targets) < 2 or (Need.LINES in (profiler.lacks or ()) and not targets[0].site.is_function):
            return None

        def measure(share: float) -> tuple[Floats, Floats, float]:
            announce(f"all hot code +{share:.0%}")
            accounts, profiles = self._run(profiler, targets, share)
            base, added = np.array([account[1:] for account in accounts]).T
            reported = np.sum([weights_within(profile, targets) for profile, _ in profiles], axis=0)
            return reported, base + added, added.sum() / base.sum()

        pairs = [(measure(0), measure(1)) for _ in range(runs)]
        moved = [100 * distance(before[0], after[0]) for before, after in pairs]
        truly = [100 * distance(before[1], after[1]) for before, after in pairs]
        alike = [100 * distance(a[side][0], b[side][0]) for a, b in itertools.combinations(pairs, 2) for side in (0, 1)]
        achieved = fmean(after[2] for _, after in pairs)
        return Uniform(achieved, mean_of_runs(moved, 0), fmean(truly), fmean(alike) if alike else None)


def _outside(profiles: list[tuple[Profile, float]], target: Target) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for profile, unit in profiles:
        outside = innermost(profile, lambda frame: 0 if target.holds(frame) else -1)[0] < 0
        weights = sum_by(profile.stacks.frame, own_weights(profile) * outside * unit, len(profile.frames))
        for frame in np.flatnonzero(weights).tolist():
            sums[profile.frames[frame].function] += weights[frame]
    return sums
