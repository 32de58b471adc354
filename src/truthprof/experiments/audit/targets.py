"""Chooses the code to slow down in the user's program, and finds it again in any profiler's output."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.experiments.audit.reading import innermost, own_weights, short_name
from truthprof.model.arrays import Floats, sum_by
from truthprof.model.origin import Origin, origin_of
from truthprof.model.profile import Frame, Profile
from truthprof.model.tally import Tally
from truthprof.probe.places import Place, places_in
from truthprof.probe.rewriting import Site

_SMALLEST_SHARE, _MOST_CANDIDATES = 0.02, 60
#: Seconds. In anything briefer, the bookkeeping would be much of the slowdown.
_SHORTEST_VISIT = 4e-6
_FUNCTIONS, _LINES, _EVENLY = 2, 1, 12


class Target(NamedTuple):
    site: Site
    #: The function that it is, or is in.
    function: str
    #: Its first decorator's line, which is where some profilers put a function.
    first_line: int

    def holds(self, frame: Frame) -> bool:
        """Profilers shorten paths and names in different ways, so only their last parts are compared."""
        if short_name(frame) != self.function.rpartition(".")[2] and (self.site.is_function or not frame.file):
            return False
        on_its_lines = self.first_line <= frame.line <= self.site.end_line or (self.site.is_function and not frame.line)
        return on_its_lines and (not frame.file or Path(frame.file).name == Path(self.site.file).name)


class Choice(NamedTuple):
    targeted: list[Target]
    uniform: list[Target]


def weights_within(profile: Profile, targets: Sequence[Target]) -> Floats:
    """What a profile puts in each target, less that in other targets inside it."""
    order = sorted(range(len(targets)), key=lambda place: targets[place].site.end_line - targets[place].site.line)
    target = innermost(profile, lambda frame: next((place for place in order if targets[place].holds(frame)), -1))[0]
    return sum_by(target + 1, own_weights(profile), len(targets) + 1)[1:]


def choose(profile: Profile, wanted: Sequence[str], count_visits: Callable[[list[Target]], list[int]]) -> Choice:
    """The profile only says where to look. No figure of the audit comes from it."""
    tally = Tally(profile, "wall", fold_idle=True)
    profile, statements = tally.profile, cache(places_in)
    hot = [row for row in tally.rows("line") if row.inclusive.value >= _SMALLEST_SHARE * tally.total / 4]
    hot.sort(key=lambda row: (origin_of(row.file) is Origin.RUNTIME, -row.inclusive.value))
    asked = [_asked_for(name, profile, statements) for name in wanted]
    found = [target for row in hot for target in _around(row.function, row.line, statements(row.file))]
    candidates = [*dict.fromkeys(asked + list(dict.fromkeys(found))[:_MOST_CANDIDATES])]
    if not candidates:
        raise TruthprofError("the program has no hot code in a source file that could be slowed down")
    visits = dict(zip(candidates, count_visits(candidates), strict=True))
    for name, target in zip(wanted, asked, strict=True):
        if not visits[target]:
            raise TruthprofError(f"{name} did not run, or was loaded in a way that cannot be instrumented")
    lasting = [t for t in candidates if visits[t] and weights_within(profile, [t])[0] >= _SHORTEST_VISIT * visits[t]]
    own = [target for target in lasting if origin_of(target.site.file) is not Origin.RUNTIME] or lasting

    def hottest(targets: list[Target], most: int) -> list[Target]:
        weights = weights_within(profile, targets)
        return [
            targets[place] for place in np.argsort(-weights)[:most] if weights[place] >= _SMALLEST_SHARE * tally.total
        ]

    functions, lines = [t for t in own if t.site.is_function], [t for t in own if not t.site.is_function]
    targeted = asked or hottest(functions, _FUNCTIONS) + hottest(lines, _LINES)
    if not targeted:
        raise TruthprofError("none of the program's hot code could be instrumented; choose some with --at")
    return Choice(targeted, max(hottest(functions, _EVENLY), hottest(lines, _EVENLY) * (len(functions) < 2), key=len))


def _around(function: str, line: int, places: list[Place]) -> list[Target]:
    """The function that a line is in, the loops around the line, and its own statement last."""
    targets: list[Target] = []
    enclosing = [place for place in places if place.line <= line <= place.end_line]
    for place in enclosing:
        target = Target(place.site, function, place.first_line)
        if place.is_function:
            targets = [target] * (place.function.rpartition(".")[2] == function.rpartition(".")[2])
        elif place.is_loop or place is enclosing[-1]:
            targets.append(target)
    return list(dict.fromkeys(targets))


def _asked_for(name: str, profile: Profile, statements: Callable[[str], list[Place]]) -> Target:
    file, _, number = name.rpartition(":")
    frames = [
        profile.frames[frame]
        for frame in profile.stacks.frame[np.argsort(-profile.stacks.subtree_sums(own_weights(profile)))]
    ]
    for frame in dict.fromkeys(frames):
        if number.isdecimal() and f"/{frame.file}".endswith(f"/{file.removeprefix('./').lstrip('/')}"):
            inside = [t for t in _around(frame.function, int(number), statements(frame.file)) if not t.site.is_function]
            if inside and inside[-1].holds(frame):
                return inside[-1]
        elif name in (frame.function, short_name(frame)):
            for target in _around(frame.function, frame.line, statements(frame.file))[:1]:
                if target.site.is_function:
                    return target
    raise TruthprofError(f"--at {name}: no sample fell in such a function or file:line, or its source is missing")
