"""Exact counts of calls by function, and what a timed run says that each call costs."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truthprof.model.origin import import_path
from truthprof.model.profile import Frame, Profile, Samples
from truthprof.model.stacks import NO_STACK, Stacks, look_up
from truthprof.model.statistics import Estimate
from truthprof.model.tally import Tally
from truthprof.model.vocabulary import CALLS

RESUMES = "resumes"
#: As `Frame.function_key`.
Function = tuple[str, str, int]


class Count(NamedTuple):
    #: At the function's first line.
    frame: Frame
    calls: int
    resumes: int
    #: The lines that called or resumed it, with the most frequent first.
    callers: list["Count"]


class Cost(NamedTuple):
    counted: Count
    #: Of all its calls together.
    own: float
    inclusive: Estimate

    @property
    def per_call(self) -> Estimate:
        return Estimate(*(value / self.counted.calls for value in self.inclusive))


def is_counted(profile: Profile) -> bool:
    return profile.gaps.get(CALLS) == 0


def is_only_counted(profile: Profile) -> bool:
    return is_counted(profile) and profile.default_metric == CALLS


def counts(profile: Profile, metric: str = CALLS) -> list[Count]:
    """By function, with the most in that metric first."""
    frames, stacks = profile.frames, profile.stacks
    sums = [profile.by_stack(profile.weights(name)).round().astype(np.int64) for name in (CALLS, RESUMES)]
    by_caller: dict[Function, dict[Frame | None, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    for stack in np.flatnonzero(sums[0] + sums[1]).tolist():
        parent = stacks.parent[stack]
        caller = None if parent == NO_STACK else frames[stacks.frame[parent]]
        by_caller[frames[stacks.frame[stack]].function_key][caller].update(dict(enumerate(int(s[stack]) for s in sums)))

    def ranked(found: list[Count]) -> list[Count]:
        return sorted(found, key=lambda one: (-(one.resumes if metric == RESUMES else one.calls), -one.resumes, one[0]))

    def count(function: Function, callers: dict[Frame | None, Counter[int]]) -> Count:
        whole = sum(callers.values(), Counter[int]())
        lines = [Count(frame, both[0], both[1], []) for frame, both in callers.items() if frame]
        return Count(Frame(*function[:2], "", function[2], function[2]), whole[0], whole[1], ranked(lines))

    return ranked([count(*item) for item in by_caller.items()])


def costs(tally: Tally) -> list[Cost]:
    """Of a joined profile: each function that was both called and sampled, with the most weight of its own first."""
    counted = {count.frame.function_key: count for count in counts(tally.whole) if count.calls}
    return [Cost(counted[row[:3]], row.self, row.inclusive) for row in tally.rows("function") if row[:3] in counted]


def join(timed: Profile, counted: Profile) -> Profile:
    """The timed run, with the counts of another run of the same code as further metrics."""
    files = _same_files(timed, counted)
    frames = tuple(frame._replace(file=files.get(frame.file, frame.file)) for frame in counted.frames)
    moved = np.arange(len(counted.stacks)) + len(timed.stacks)
    parent = np.append(timed.stacks.parent, look_up(moved, counted.stacks.parent))
    stacks = Stacks(parent, np.append(timed.stacks.frame, counted.stacks.frame + len(timed.frames)))
    rows, none = counted.samples, np.zeros(len(counted.samples), np.int64)
    start = np.full(len(rows), timed.origin)
    rows = replace(
        rows, stack=look_up(moved, rows.stack), thread=rows.thread + len(timed.threads), labels=none, start=start
    )
    return replace(
        timed,
        frames=timed.frames + frames,
        stacks=stacks,
        threads=timed.threads + counted.threads,
        samples=Samples.joined(timed.samples, rows),
        units={**timed.units, **counted.units},
        gaps={**timed.gaps, **counted.gaps},
        provenance=timed.provenance._replace(notes=timed.provenance.notes + counted.provenance.notes),
    )


def _same_files(timed: Profile, counted: Profile) -> dict[str, str]:
    """The timed run's names for the files of a run in another folder or environment."""
    ours, theirs = ({frame.file for frame in profile.frames} for profile in (counted, timed))
    candidates = defaultdict(list)
    for file in theirs - ours:
        candidates[_ending(file)].append(file)
    rivals = Counter(map(_ending, ours - theirs))
    return {f: found[0] for f in ours - theirs if len(found := candidates[_ending(f)]) == rivals[_ending(f)] == 1}


def _ending(file: str) -> str:
    return short if (short := import_path(file)) != file else file.rpartition("/")[2]
