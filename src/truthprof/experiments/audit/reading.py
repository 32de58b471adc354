"""Finds what a profile says about a calibration program's regions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from truthprof.experiments.audit.cases import Case, function_lines
from truthprof.model.activity import Activity
from truthprof.model.arrays import Floats, Ids, sum_by
from truthprof.model.profile import Frame, Profile
from truthprof.model.stacks import look_up
from truthprof.model.vocabulary import UNREAD

LANES = 8
_LANE_NAMES = {f"lane_{lane}": lane for lane in range(LANES)}
_NONE = -1


class Reading(NamedTuple):
    """Weights, which can be added up over the profiles of one run."""

    #: By region and lane. The last column is for stacks that show no lane.
    weights: Floats
    #: By region: the weight on a line outside the region's function, and that on any line but its first.
    astray: Floats
    on_lines: Floats
    #: The weight of stacks that cannot have existed, and that of all stacks which could be checked.
    impossible: Floats


def short_name(frame: Frame) -> str:
    return frame.function.rpartition(".")[2]


def time_metric(profile: Profile) -> str:
    return "wall" if "wall" in profile.units else profile.default_metric


def knows_causes(profile: Profile) -> bool:
    return profile.known.quality and "blame" in profile.units


def own_weights(profile: Profile) -> Floats:
    """By stack."""
    return profile.by_stack(profile.weights(time_metric(profile)))


def innermost(profile: Profile, key: Callable[[Frame], int]) -> tuple[Ids, Ids]:
    """For each stack, the key of its innermost frame that has one, and the stack that ends there. -1 for none."""
    keys = np.array([key(frame) for frame in profile.frames], np.int64)[profile.stacks.frame]
    stack = profile.stacks.nearest(keys >= 0)
    return look_up(keys, stack), stack


def read_regions(profile: Profile, case: Case, regions: Sequence[str]) -> Reading:
    """A region is a function, or `function:line`."""
    number, lines = {name: place for place, name in enumerate(regions)}, function_lines(case.script)

    def ours(frame: Frame) -> str:
        return short_name(frame) if frame.file.endswith(case.script.name) or not frame.file else ""

    def region_of(frame: Frame) -> int:
        if (name := ours(frame)) in number:
            return number[name]
        # Where regions are lines, the other lines of their function count as astray in the first.
        return number.get(f"{name}:{frame.line}", 0 if regions[0].startswith(f"{name}:") else _NONE)

    def is_astray(frame: Frame) -> bool:
        name = ours(frame)
        return frame.line not in lines.get(name, ()) if name in number else f"{name}:{frame.line}" not in number

    judged = case.metric in profile.units and knows_causes(profile)
    own = profile.by_stack(profile.weights(case.metric)) if judged else own_weights(profile)
    region, at = innermost(profile, region_of)
    lane = innermost(profile, lambda frame: _LANE_NAMES.get(short_name(frame), _NONE))[0] % (LANES + 1)
    inside = region >= 0
    frame = profile.stacks.frame[at[inside]]
    astray = np.array([is_astray(frame) for frame in profile.frames], bool)[frame]
    on_lines = np.array([f.line not in (0, lines.get(ours(f), [0])[0]) for f in profile.frames], bool)[frame]
    cells = (region * (LANES + 1) + lane)[inside]
    weights = sum_by(cells, own[inside], len(regions) * (LANES + 1)).reshape(len(regions), -1)
    if case.metric == "state" and knows_causes(profile):
        weights = _by_activity(profile, regions, np.where(inside, lane, _NONE))
    # Where the profiler states a function's total, it is judged by that, not by the paths that we rebuilt.
    for frame_id, total in profile.stated.get(time_metric(profile), {}).items():
        if (row := number.get(ours(profile.frames[frame_id]))) is not None and weights[row].any():
            weights[row] *= total / weights[row].sum()
    return Reading(
        weights,
        sum_by(region[inside], own[inside] * astray, len(regions)),
        sum_by(region[inside], own[inside] * on_lines, len(regions)),
        _impossible(profile, case, own, region, number, ours),
    )


def _by_activity(profile: Profile, regions: Sequence[str], lane_of_stack: Ids) -> Floats:
    """A wait that is given no cause, or one that the program never has, counts towards the first region."""
    names = {Activity.GC: "collecting"}
    place = {name: number for number, name in enumerate(regions)}
    region = np.array([place.get(names.get(activity, activity.name.lower()), 0) for activity in Activity])
    lane = look_up(lane_of_stack, profile.samples.stack)
    cells = (region[profile.samples.activities()] * (LANES + 1) + lane)[lane >= 0]
    return sum_by(cells, profile.weights("wall")[lane >= 0], len(regions) * (LANES + 1)).reshape(len(regions), -1)


def _impossible(
    profile: Profile, case: Case, own: Floats, region: Ids, number: dict[str, int], ours: Callable[[Frame], str]
) -> Floats:
    """Only this program's own frames count, so that a profiler may show native ones between them."""
    stacks = profile.stacks
    names = [frame.function if frame.function == UNREAD else ours(frame) for frame in profile.frames]
    listed = {*function_lines(case.script), *case.regions, UNREAD}
    caller = look_up(stacks.nearest(np.array([name in listed for name in names], bool)[stacks.frame]), stacks.parent)
    ruled = np.array([name in case.callers or name in case.regions for name in names], bool)[stacks.frame]
    wrong = np.zeros(len(stacks), bool)
    for stack in np.flatnonzero(ruled).tolist():
        name, above = names[stacks.frame[stack]], names[stacks.frame[caller[stack]]] if caller[stack] >= 0 else ""
        if above != UNREAD:
            wrong[stack] = (
                above not in case.callers[name] if name in case.callers else region[stack] != number[case.regions[name]]
            )
    checked = (region >= 0) | (stacks.nearest(ruled) >= 0)
    return np.array([own[stacks.nearest(wrong) >= 0].sum(), own[checked].sum()])
