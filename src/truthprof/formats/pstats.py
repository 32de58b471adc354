"""What cProfile, profile, yappi and CPython's sampler dump: totals by function, and by pair of caller and callee."""

import marshal
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from truthprof.formats import marshalled
from truthprof.formats.draft import Draft, Metric
from truthprof.formats.outline import require_seconds
from truthprof.formats.source import Source, Unreadable
from truthprof.model.arrays import first_of_each
from truthprof.model.callgraph import LACKING, ROUNDING, CallGraph, calls_of
from truthprof.model.profile import Frame, Profile
from truthprof.model.stacks import NO_STACK, Tree

NAME = "pstats"

#: A dictionary whose first key is a short tuple, or an empty one.
_START = re.compile(rb"[{\xfb](?:[)\xa9][\x01\x03]|[(\xa8]\x03\x00|0\Z)")
_SAMPLED = ("__sampled__",)
_NO_FILE = "~"

_Key = tuple[str, int, str]


class _Totals(NamedTuple):
    outer_calls: float
    calls: float
    own: float
    inclusive: float
    #: By caller: the same four figures, with the two counts swapped, or only a count.
    callers: dict[_Key, tuple[float, float, float, float] | float]


def recognises(source: Source) -> bool:
    return bool(_START.match(source.data))


def read(source: Source) -> Profile:
    table = marshalled.parse(source.data)
    # The sampler's entries are lines, and its counts are samples.
    sampled = table.pop(_SAMPLED, False)
    try:
        functions = msgspec.convert(table, dict[_Key, _Totals])
    except msgspec.ValidationError as error:
        raise Unreadable(str(error)) from None
    draft, tree, times, calls = Draft(source, NAME), Tree(), CallGraph(), CallGraph()

    def frame(key: _Key) -> int:
        file, line, name = key
        return draft.frames[Frame(name, "" if file == _NO_FILE else file, "", 0 if sampled else line, line)]

    #: By function, the inclusive time that neither it nor its callees account for.
    unaccounted: dict[_Key, float] = defaultdict(float)
    for key, totals in functions.items():
        if not all(0 <= figure < np.inf for figure in totals[:4]):
            raise Unreadable(f"{key[2]} has a negative or absurd figure")
        times.add_own(key, frame(key), totals.own)
        calls.add_own(key, frame(key), 0 if sampled else totals.calls)
        time_left, calls_left = totals.inclusive, totals.calls
        for caller, edge in totals.callers.items():
            count = edge[0] if isinstance(edge, tuple) else edge
            time = edge[3] if isinstance(edge, tuple) else totals.inclusive * count / max(totals.calls, 1)
            times.add_call(caller, frame(caller), key, time)
            calls.add_call(caller, frame(caller), key, count)
            time, calls_left = time * (caller != key), calls_left - count
            time_left -= time
            unaccounted[caller] -= time
        times.add_entry(key, time_left if time_left > ROUNDING * totals.inclusive else 0)
        calls.add_entry(key, calls_left)
        unaccounted[key] += totals.inclusive - totals.own

    # In cProfile's table, code objects of one name and place overwrite each other. Their callers still show the time.
    heaviest = max((totals.inclusive for totals in functions.values()), default=0)
    times.restore(((key, frame(key), time) for key, time in unaccounted.items()), heaviest, draft.frames[LACKING])

    (timed, seconds), (counted, counts) = times.unfold(tree), calls.unfold(tree)
    metrics = {"time": Metric("seconds", np.append(seconds, counts * 0))}
    metrics |= {"calls": Metric("count", np.append(seconds * 0, counts))} if len(counts) else {}
    profile = draft.finish(tree.stacks(), np.append(timed, counted), metrics, estimated=True)
    stated = {frame(key): totals.inclusive for key, totals in functions.items()}
    return profile if sampled else replace(profile, stated={"time": stated})


def write(profile: Profile, metric: str) -> Iterator[bytes]:
    """Samples say nothing of how often a function was called, so those counts are 0."""
    require_seconds(profile, metric, NAME)
    keys = [(frame.file or _NO_FILE, frame.first_line, frame.function) for frame in profile.frames]
    functions = first_of_each(keys)
    #: By callee and caller: calls, own time and inclusive time.
    pairs: dict[_Key, dict[_Key | None, Any]] = defaultdict(lambda: defaultdict(lambda: np.zeros(3)))
    for name in [metric, *profile.units.keys() & {"calls"}]:
        for site, callee, own, inclusive in calls_of(profile, name, functions):
            figures = (0, own, inclusive) if name == metric else (own, 0, 0)
            pairs[keys[callee]][None if site == NO_STACK else keys[site]] += figures

    def figures_of(sums: Any) -> tuple[int, int, float, float]:
        return round(sums[0]), round(sums[0]), float(sums[1]), float(sums[2])

    yield marshal.dumps(
        {
            key: (
                *figures_of(sum(callers.values())),
                {caller: figures_of(s) for caller, s in callers.items() if caller},
            )
            for key, callers in pairs.items()
        }
    )
