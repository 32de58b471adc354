"""Makes rows of the heap's samples, and puts the life of each block together."""

from collections.abc import Mapping

import numpy as np

from truthprof.formats.tprof.contents import Contents
from truthprof.formats.tprof.figures import sampled_threads
from truthprof.formats.tprof.schema import END_OF_TIME
from truthprof.formats.tprof.weighing import MICROSECOND
from truthprof.model.arrays import Floats, Ids, running_total, sum_by
from truthprof.model.heap import Heap
from truthprof.model.profile import Samples, rows_of
from truthprof.model.vocabulary import ALLOC, GC_BLAME, LARGE_BLOCK


def heap_rows(contents: Contents) -> tuple[Samples, Heap, Mapping[str, float]]:
    """Also gives the gap of each metric that is in bytes."""
    thread, time, stack, labels, job, size, mean = contents.column("allocations").reshape(-1, 7).copy().T
    if not ((size > 0) & (mean > 0)).all():
        raise ValueError
    chance = -np.expm1(-size / mean)
    pid = np.array([each.pid for each in contents.threads], np.int64)[thread]
    heap = _lives(contents, pid, time, size, chance)
    in_bytes = {ALLOC: size / chance, **heap.weights(-np.inf, np.inf)}
    scanned, spent = contents.column("scans").reshape(-1, 2).T
    blame = sum_by(scanned, spent / 1e9, len(size))
    columns = {"stack": stack, "labels": labels, "job": job, "chance": chance, "block": np.arange(len(size))}
    rows = rows_of(
        {**in_bytes, GC_BLAME: blame}, thread=sampled_threads(contents)[thread], start=time * MICROSECOND, **columns
    )
    least = max(contents.declared[ALLOC][1], _mean_while_growing(contents, time, mean))
    return (
        rows,
        heap,
        {name: max(float(np.median(mean[w > 0])), least) if w.any() else least for name, w in in_bytes.items()},
    )


def _mean_while_growing(contents: Contents, time: Ids, mean: Ids) -> float:
    """What was allocated under a high mean may have left no sample to say so. The kernel's figure tells when it was."""
    at, growth = _growth(contents)
    gained = np.diff(np.maximum.accumulate(growth), prepend=0)
    if not (len(time) and gained.any()):
        return 0
    order = np.argsort(time)
    return float(np.average(np.interp(at, time[order], mean[order]), weights=gained))


def _growth(contents: Contents) -> tuple[Ids, Floats]:
    """Of all processes together, each from its time on."""
    entries = contents.column("growth").reshape(-1, 3)
    pid, at, growth = entries[np.argsort(entries[:, 1], kind="stable")].T
    return at, running_total(pid, growth.clip(0))


def _lives(contents: Contents, pid: Ids, born: Ids, size: Ids, chance: Floats) -> Heap:
    first = np.column_stack([np.arange(len(size)), born, size, size * (size < LARGE_BLOCK)])
    steps = np.concatenate([first, contents.column("changes").reshape(-1, 4)])
    block, start, held, touched = steps[np.argsort(steps[:, 0], kind="stable")].T
    grown, at, growth = contents.column("growth").reshape(-1, 3).T
    last = np.diff(block, append=-1) != 0
    end = np.where(last, _endings(pid, born, grown[growth < 0], at[growth < 0])[block], np.roll(start, -1))
    start = np.maximum(start, born[block])
    most = float(_growth(contents)[1].max(initial=0))
    kept = (held > 0) & (end > start)
    block, start, end, held, touched = (column[kept] for column in (block, start, end, held, touched.clip(0)))
    scale = 1 / chance[block]
    return Heap(block, start * MICROSECOND, end * MICROSECOND, held * scale, touched * scale, last[kept], chance, most)


def _endings(pid: Ids, born: Ids, ended: Ids, at: Ids) -> Ids:
    """By block, its process's next end. An id may be used again, as after an exec."""
    times = np.unique(np.append(born, at))
    keys = np.append(np.sort(ended * len(times) + np.searchsorted(times, at)), np.iinfo(np.int64).max)
    its_pid, place = np.divmod(
        keys[np.searchsorted(keys, pid * len(times) + np.searchsorted(times, born))], max(len(times), 1)
    )
    return np.where(its_pid == pid, times[place], END_OF_TIME) if len(pid) else pid
