"""What is kept of the runs at one size."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import sum_by
from truthprof.model.counts import Count, Function
from truthprof.model.origin import Origin, origin_of
from truthprof.model.profile import Frame, Profile
from truthprof.model.stacks import NO_STACK, look_up
from truthprof.model.tally import Tally
from truthprof.model.transforms import hide, leave_out
from truthprof.model.vocabulary import Cause, State

#: Whether these have frames of their own depends on the version of Python.
_COMPREHENSIONS = re.compile(r"<(listcomp|setcomp|dictcomp|genexpr)>$")


class Times(NamedTuple):
    """Of one run, in seconds."""

    whole: float
    inclusive: dict[Function, float]
    #: For the user's functions, with the libraries that they call and without the collector.
    own: dict[Function, float]
    lines: dict[Frame, float]
    #: What one sample stands for.
    grain: float


class Measures(NamedTuple):
    size: int
    counts: dict[Function, Count]
    runs: list[Times]
    elapsed: list[float]


def times_in(profile: Profile, period: float) -> Times:
    """Waiting for a CPU is left out, since it says more about the machine than about the program."""
    times = Times(0, {}, defaultdict(float), defaultdict(float), period)
    if not len(profile.samples):
        return times
    shown = Tally(hide(profile, _COMPREHENSIONS), "wall", fold_idle=True).profile
    tally = Tally(leave_out(shown, (shown.samples.state == State.QUEUED) | (shown.samples.cause == Cause.GIL)), "wall")
    frames, stacks, samples = tally.profile.frames, tally.profile.stacks, tally.profile.samples
    times.inclusive.update({row[:3]: row.inclusive.value for row in tally.rows("function")})
    users = stacks.nearest(np.array([origin_of(f.file, f.source) is Origin.OWN for f in frames], bool)[stacks.frame])
    charged = look_up(users, samples.stack)
    charged = np.where((charged == NO_STACK) | (samples.cause == Cause.GC), samples.stack, charged)
    weights = sum_by(look_up(stacks.frame, charged) + 1, tally.weights, 1)[1:]
    for frame, seconds in ((frames[at], float(weights[at])) for at in np.flatnonzero(weights).tolist()):
        times.own[frame.function_key] += seconds
        times.lines[frame._replace(end_line=frame.line, column=-1, end_column=-1)] += seconds
    return times._replace(whole=tally.total)
