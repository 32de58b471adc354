"""The timeline: which threads belong together, and what state each was in when."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from truthprof.model.activity import Activity
from truthprof.model.arrays import Flags, Ids, sum_by
from truthprof.model.profile import Profile
from truthprof.model.text import printable
from truthprof.views.wording import plural

BUCKETS = 500
#: A pool with more threads than this has one lane for all. Pools beyond the limit share the last.
_LARGEST_OPEN_POOL, _MOST_POOLS, _MOST_LANES = 64, 100, 600
_SERIAL = re.compile(r"[-_ ]?(?<!\d)\d++(?=(?: \(.{0,200}\))?$)")


def arrange_lanes(profile: Profile, idle_threads: Flags) -> tuple[list[dict[str, Any]], Ids]:
    """The pools, each with its lanes, and the lane of each thread."""
    threads, samples = profile.threads, profile.samples
    present = np.flatnonzero(np.bincount(samples.thread, minlength=len(threads))).tolist()
    pools = defaultdict(list)
    for number in present:
        thread = threads[number]
        pools[
            bool(idle_threads[number]), _SERIAL.sub("", thread.name) or "unnamed", thread.pid != threads[0].pid
        ].append(number)
    if len(pools) > _MOST_POOLS:
        others = [number for key in list(pools)[_MOST_POOLS:] for number in pools.pop(key)]
        pools[bool(idle_threads[others].all()), "[other threads]", False] = others
    several = len({threads[number].pid for number in present}) > 1
    arranged, lane_of_thread, lanes = [], np.zeros(len(threads), np.int64), 0
    for (idle, name, _), members in sorted(pools.items(), key=lambda pool: pool[0][0]):
        names = [printable(threads[n].name + f" in {threads[n].pid}" * several) for n in members]
        processes = len({threads[number].pid for number in members})
        crowd = plural(processes, "process") if processes == len(members) else plural(len(members), "thread")
        title = names[0] if len(members) == 1 else f"{printable(name)} ({crowd})"
        if len(members) > _LARGEST_OPEN_POOL or lanes + len(members) > _MOST_LANES:
            names = [title]
        lane_of_thread[members] = lanes + np.arange(len(members)) % len(names)
        arranged.append({"name": title, "idle": idle, "threads": len(members), "first": lanes, "lanes": names})
        lanes += len(names)
    return arranged, lane_of_thread


def occupancy(profile: Profile, lane_of_thread: Ids) -> Any:
    """By lane, state and bucket of time: the mean number of threads."""
    samples, width = profile.samples, BUCKETS + 2
    size = (int(lane_of_thread.max(initial=0)) + 1) * len(Activity) * width
    scale = BUCKETS / max(profile.elapsed, 1e-9)
    start, length = ((samples.start - profile.origin) * scale).clip(0, BUCKETS), samples.duration * scale
    length *= samples.observations > 0
    track = (lane_of_thread * (len(Activity) * width))[samples.thread] + samples.activities() * width
    long = np.flatnonzero(length > 1 / 16)
    # A long row steps up where it starts and down where it ends, each step shared between two buckets.
    steps = np.zeros(size)
    for edge, sign in [(start[long], 1), ((start[long] + length[long]).clip(max=BUCKETS), -1)]:
        bucket = track[long] + edge.astype(np.int64)
        steps += sign * (sum_by(bucket, 1 - edge % 1, size) + sum_by(bucket + 1, edge % 1, size))
    length[long] = 0
    filled = np.cumsum(steps) + sum_by(track + start.astype(np.int64), length, size)
    return (np.rint(filled.reshape(-1, width)[:, :BUCKETS] * 64) / 64).astype(np.float32).ravel()


def resident_by_bucket(profile: Profile) -> list[float]:
    """The most bytes in each. Empty if unknown."""
    time, size = profile.resident
    if not len(time):
        return []
    edges = profile.origin + np.arange(BUCKETS) * profile.elapsed / BUCKETS
    most = np.append(0, size)[np.searchsorted(time, edges, "right")]
    within = (time >= profile.origin) & (time < profile.origin + profile.elapsed)
    np.maximum.at(most, np.searchsorted(edges, time[within], "right") - 1, size[within])
    return [float(value) for value in most]
