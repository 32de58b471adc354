"""Requests by route, and tests: how long they took, and where the slow ones spent that time."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Ids, sum_by
from truthprof.model.profile import Profile
from truthprof.model.tally import Tally
from truthprof.model.vocabulary import TASK_WALL, Cause
from truthprof.views.findings import Finder, Finding

JOBS_SHOWN = 10
#: By the label that names a kind of job, the share of the slowest whose time is broken down.
_SLOWEST = {"route": 0.05, "test": 1.0}
_FINDINGS_OF_EACH = 3


class JobGroup(NamedTuple):
    name: str
    #: These are exact, and in seconds.
    number: int
    total: float
    p50: float
    p99: float
    #: How many are counted as the slowest, and their duration together.
    slowest: int
    slowest_total: float
    #: What the shares of `findings` are of: that duration or, if several threads worked at once, all their time.
    whole: float
    #: The part of `whole` that no sample stands for.
    unseen: float
    findings: list[Finding]


def job_groups(profile: Profile, key: str, limit: int | None) -> tuple[list[JobGroup], int]:
    """Those that took the most time altogether, and how many there are in all. `key` is `route` or `test`."""
    jobs, names = profile.jobs, dict[str | None, int]({None: 0})
    group = np.array([names.setdefault(labels.get(key), len(names)) for labels in profile.label_sets])[jobs.labels]
    group *= jobs.kept
    totals = sum_by(group, jobs.duration * (group > 0), len(names))
    order = [number for number in np.argsort(-totals, kind="stable").tolist() if totals[number] > 0]
    titles = list(map(str, names))
    members = (np.flatnonzero(group == number) for number in order[:limit])
    finder = Finder(profile) if order else None
    return [_group(profile, finder, titles[group[own[0]]], own, _SLOWEST[key]) for own in members if finder], len(order)


def _group(profile: Profile, finder: Finder, name: str, members: Ids, share: float) -> JobGroup:
    durations = profile.jobs.duration[members]
    p50, p99 = np.quantile(durations, [0.5, 0.99], method="inverted_cdf").tolist()
    slowest = members[np.argsort(-durations)[: math.ceil(share * len(members))]]
    samples, lasted = (
        profile.samples.select(np.isin(profile.samples.job, slowest)),
        float(profile.jobs.duration[slowest].sum()),
    )
    wall = samples.weights["wall"]
    # Several tasks may wait at once, or wait for a thread that is sampled too. They share the time that is left.
    if (awaiting := samples.weights.get(TASK_WALL, wall) * (samples.cause == Cause.AWAIT)).any():
        wall = wall + awaiting * min(max(lasted - wall.sum(), 0) / awaiting.sum(), 1)
    tally = Tally(replace(profile, samples=replace(samples, weights={"wall": wall}), units={"wall": "seconds"}), "wall")
    sampled = float(wall.sum())
    whole, findings = max(lasted, sampled), finder.findings(tally, _FINDINGS_OF_EACH)
    return JobGroup(
        name, len(members), float(durations.sum()), p50, p99, len(slowest), lasted, whole, whole - sampled, findings
    )
