"""Tells waiting for something to do from waiting that holds the program up."""

import re

import numpy as np

from truthprof.model.arrays import Flags, sum_by
from truthprof.model.origin import Origin, import_path, origin_of
from truthprof.model.profile import Profile
from truthprof.model.vocabulary import Cause, State

#: Where threads and processes wait for each other, or for a client.
_MEETING_PLACES = re.compile(r"(threading|queue|selectors|socketserver)\.py|(multiprocessing|concurrent)/")
_FOR_WORK = (Cause.IDLE, Cause.POLL)
_NEARLY_ALL = 0.95
_FEW_WAKINGS = 10
#: Idle time is folded only if what remains is at least this share of the run.
_ENOUGH_TO_SHOW = 0.1


def idle_rows(profile: Profile) -> Flags:
    """Waits that are not worth showing, unless there is little else."""
    samples, frames, stacks = profile.samples, profile.frames, profile.stacks
    if not profile.known.quality:
        return np.zeros(len(samples), bool)
    wall = profile.weights("wall" if "wall" in profile.units else profile.default_metric)
    # A wait that another thread causes is no idleness, and nor is one that holds another thread up.
    waiting: Flags = (samples.state == State.WAITING) & (wall > 0) & (samples.cause != Cause.GIL) & (samples.holder < 0)
    if profile.has("lock-blame"):
        waiting &= samples.weights["lock-blame"] == 0
    if not waiting.any() or samples.thread.min() == samples.thread.max():
        return np.zeros_like(waiting)
    files = {frame.file for frame in frames}
    meeting = {f for f in files if origin_of(f) is Origin.RUNTIME and _MEETING_PLACES.match(import_path(f))}
    at_meeting: Flags = np.array([frame.file in meeting for frame in frames])[stacks.frame][samples.stack]
    at_meeting = (at_meeting & (samples.cause != Cause.SLEEP) & (samples.cause != Cause.LOCK)) | np.isin(
        samples.cause, _FOR_WORK
    )
    own = np.array([origin_of(frame.file, frame.source) is Origin.OWN for frame in frames])
    under_own = stacks.containing(own)[samples.stack]
    parked = _parked_rows(profile, waiting, under_own)
    for idle in (at_meeting | parked, at_meeting | (parked & ~under_own), (at_meeting | parked) & ~under_own):
        if wall[~(idle & waiting)].sum() >= _ENOUGH_TO_SHOW * profile.elapsed:
            waiting &= idle
            return waiting
    return np.zeros_like(waiting)


def idle_threads(profile: Profile, idle: Flags) -> Flags:
    """The threads that spent nearly all of their time in the given rows."""
    samples, count = profile.samples, len(profile.threads)
    return sum_by(samples.thread, samples.duration * idle, count) > _NEARLY_ALL * profile.lifetimes()


def _parked_rows(profile: Profile, waiting: Flags, under_own: Flags) -> Flags:
    """Rows of a thread that sat at one stack for most of the run and hardly ever woke.

    In the user's own code that may be the very wait to fix, so there it must be nearly all that the thread did.
    """
    samples = profile.samples
    places, place = np.unique(
        samples.thread[waiting] * len(profile.stacks) + samples.stack[waiting], return_inverse=True
    )
    life = profile.lifetimes()[places // max(len(profile.stacks), 1)]
    stay = sum_by(place, samples.duration[waiting], len(places))
    rare = np.bincount(place, minlength=len(places)) <= _FEW_WAKINGS * np.maximum(stay, 1)
    parked = np.zeros_like(waiting)
    parked[waiting] = ((stay > profile.elapsed / 2) & rare)[place] & (
        (stay > _NEARLY_ALL * life)[place] | ~under_own[waiting]
    )
    return parked
