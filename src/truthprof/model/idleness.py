"""Tells waiting for something to do from waiting that holds the program up."""

import re

import numpy as np

from truthprof.model.arrays import Flags, Floats, first_of_each, grouped, sum_by
from truthprof.model.origin import Origin, import_path, origin_of, origin_of_frame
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
    pooled = profile.known.pooled and "wall" in profile.units
    if not waiting.any() or (samples.thread.min() == samples.thread.max() and not pooled):
        return np.zeros_like(waiting)
    files = {frame.file for frame in frames}
    meeting = {f for f in files if origin_of(f) is Origin.RUNTIME and _MEETING_PLACES.match(import_path(f))}
    at_meeting: Flags = np.array([frame.file in meeting for frame in frames])[stacks.frame][samples.stack]
    at_meeting = (at_meeting & (samples.cause != Cause.SLEEP) & (samples.cause != Cause.LOCK)) | np.isin(
        samples.cause, _FOR_WORK
    )
    own = np.array([origin_of_frame(frame) is Origin.OWN for frame in frames])
    under_own = stacks.containing(own)[samples.stack]
    parked = (_parked_pooled_rows if pooled else _parked_rows)(profile, waiting, under_own)
    # A service may well be idle nearly all of the time. What it does in between is still what matters.
    enough = np.finfo(float).tiny if pooled else _ENOUGH_TO_SHOW * profile.elapsed
    for idle in (at_meeting | parked, at_meeting | (parked & ~under_own), (at_meeting | parked) & ~under_own):
        if wall[~(idle & waiting)].sum() >= enough:
            waiting &= idle
            return waiting
    return np.zeros_like(waiting)


def idle_threads(profile: Profile, idle: Flags) -> Flags:
    """Those that spent nearly all of their time in the given rows. A pooled thread is many, and may hide a busy one."""
    samples, count = profile.samples, len(profile.threads)
    if profile.known.pooled:
        return np.zeros(count, bool)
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


def _parked_pooled_rows(profile: Profile, waiting: Flags, under_own: Flags) -> Flags:
    """Rows of a service's threads that hardly ever left one stack.

    How often they woke is not known, so in the user's own code only sleep counts, and no wait for a peer.
    """
    samples = profile.samples
    service = first_of_each(labels.get("service") for labels in profile.label_sets)[samples.labels]
    thread, _ = grouped([samples.thread, service])
    place, _ = grouped([thread, samples.stack])
    life, stay = sum_by(thread, samples.duration, 0)[thread], sum_by(place, samples.duration * waiting, 0)[place]
    parked: Flags = waiting & (stay > _NEARLY_ALL * life) & (~under_own | (samples.cause == Cause.SLEEP))
    return parked


def process_time(profile: Profile) -> Floats:
    """By row of a pooled profile, the seconds of a process's life, idle or not, that it stands for."""
    is_main = np.array([thread.name == "MainThread" for thread in profile.threads], bool)
    seconds: Floats = profile.samples.duration * is_main[profile.samples.thread]
    return seconds
