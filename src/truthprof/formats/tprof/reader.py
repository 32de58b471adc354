"""Builds a profile from the blocks of a recording."""

import io
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.formats.tprof.allocations import heap_rows
from truthprof.formats.tprof.blocks import read_blocks
from truthprof.formats.tprof.contents import Contents
from truthprof.formats.tprof.derived import Events, units_of, with_events, with_loops, with_waits
from truthprof.formats.tprof.digests import digest_from
from truthprof.formats.tprof.figures import figure_rows
from truthprof.formats.tprof.jobs import join_jobs
from truthprof.formats.tprof.schema import decode_text
from truthprof.formats.tprof.weighing import MICROSECOND, weigh
from truthprof.model.arrays import constant, running_total
from truthprof.model.blame import tenures_from
from truthprof.model.digest import Digest
from truthprof.model.heap import Heap
from truthprof.model.profile import NO_JOB, Frame, Jobs, Known, Profile, Provenance, Resident, Samples
from truthprof.model.stacks import Stacks
from truthprof.model.transforms import clip_time, ignore, restart_clock
from truthprof.model.vocabulary import ALLOC, CALLS, GC_BLAME, PROBE, UNKNOWN_HOLDER, UNSAMPLED, WHOLE_METRICS

#: The sample at each end of a `truthprof.profile` block may have been taken just outside it.
_ENDS_OF_A_BLOCK = re.compile(r"/truthprof/api/recording\.py$")


def read(file: BinaryIO, path: Path, salvage: bool, most_samples: float = math.inf) -> Profile:
    """A recording with more than about `most_samples` is thinned to that many."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return Recording(file, path, most_samples / max(size, 1)).read(salvage)


class Recording:
    def __init__(self, file: BinaryIO, path: Path, samples_per_byte: float = math.inf) -> None:
        self._file, self._path = file, path
        self._contents = Contents(samples_per_byte)

    def read(self, salvage: bool = False) -> Profile:
        """All that has been written so far. Another call takes in what has been added since."""
        found = self.read_as_stored(salvage)
        return found.profile() if isinstance(found, Digest) else found

    @property
    def started(self) -> float:
        """Unix seconds, once it has been read."""
        return self._contents.facts.started

    def read_as_stored(self, salvage: bool = False) -> Profile | Digest:
        contents = self._contents
        try:
            position = self._file.tell()
            for block in read_blocks(self._file, self._path, salvage):
                before, position = position, self._file.tell()
                contents.add(block, position - before)
            return digest_from(contents, contents.digest) if contents.digest else profile_from(contents)
        except (LookupError, ValueError, OverflowError, struct.error):
            raise TruthprofError(f"{self._path} is damaged: its blocks do not fit together") from None


def profile_from(contents: Contents) -> Profile:
    stacks, facts, elapsed = contents.stacks(), contents.facts, float(contents.until * MICROSECOND)
    samples, kernel_gap, cost = weigh(contents, stacks)
    frames = (*_frames_with_texts(contents), Frame(UNSAMPLED), Frame(UNKNOWN_HOLDER))
    tree = stacks.with_roots([len(frames) - 2, len(frames) - 1])
    if facts.metrics:
        samples = _with_derived_metrics(contents, samples, frames, tree, elapsed)
    units = dict(units_of(samples, facts.metrics))
    partial, heap = frozenset(units) - WHOLE_METRICS, Heap()
    units |= {name: unit for name, (unit, _) in contents.declared.items()}
    gaps = {name: gap for name, (_, gap) in contents.declared.items()}
    if gaps:
        samples = Samples.joined(samples, figure_rows(contents))
    if ALLOC in gaps:
        rows, heap, in_bytes = heap_rows(contents)
        samples, gaps = Samples.joined(samples, rows), {**gaps, **in_bytes}
        units |= dict.fromkeys(in_bytes, "bytes")
        units[GC_BLAME] = "seconds"
        gaps.pop(GC_BLAME, None)  # Its whole is known, as that of time is.
    number, start, duration, labels = contents.column("jobs").reshape(-1, 4).T
    times = start * MICROSECOND, duration * MICROSECOND
    samples, label_sets, jobs = join_jobs(samples, contents.label_sets, number, *times, labels)
    pythons, notes = tuple(sorted(contents.pythons)), tuple(contents.notes)
    profile = Profile(
        decode_text(facts.title),
        elapsed,
        frames,
        tree,
        tuple(contents.threads),
        samples,
        units,
        Provenance(facts.capture, pythons, kernel_gap, cost, contents.finished, notes, contents.samples.thinning),
        Known(quality=True, sample_count=True, timeline=True),
        label_sets=label_sets,
        jobs=jobs,
        sources=dict(contents.sources),
        resident=_resident(contents),
        partial=partial,
        gaps=gaps,
        heap=heap,
        tables=tuple(contents.tables),
        traces=tuple(contents.traces),
    )
    profile = _without_times(profile) if CALLS in contents.declared else _without_probes(profile)
    if contents.begins is None:
        return profile
    window = contents.begins, contents.until if contents.ends is None else contents.ends
    return restart_clock(clip_time(ignore(profile, _ENDS_OF_A_BLOCK), *(float(time * MICROSECOND) for time in window)))


def _without_times(profile: Profile) -> Profile:
    """Counting slows each function by a different share, so such a run's times would mislead."""
    samples, counted = profile.samples, {name: profile.units[name] for name in [CALLS, *profile.gaps]}
    weights = {name: samples.weights[name] for name in counted}
    samples = replace(samples, weights=weights, job=constant(NO_JOB, len(samples))).select(samples.chance > 0)
    provenance = profile.provenance._replace(kernel_gap=None, cost=None)
    profile = replace(profile, samples=samples, units=counted, partial=frozenset(), jobs=Jobs())
    return replace(profile, provenance=provenance, known=Known(quality=True), counted=True)


def _without_probes(profile: Profile) -> Profile:
    """What a probe does, and its waits for the recorder, are our cost and not the program's time."""
    if not any(frame.function == PROBE for frame in profile.frames):
        return profile
    rest = ignore(profile, re.compile(f"^{re.escape(PROBE)}$"))
    taken = (profile.total("wall") - rest.total("wall")) / max(profile.total("cpu"), profile.elapsed)
    return replace(rest, provenance=rest.provenance._replace(cost=(rest.provenance.cost or 0) + taken))


def _with_derived_metrics(
    contents: Contents, samples: Samples, frames: tuple[Frame, ...], tree: Stacks, elapsed: float
) -> Samples:
    resource, thread, since = contents.column("holders").reshape(-1, 3).T
    samples = with_waits(samples, tenures_from(resource, thread, since * MICROSECOND, elapsed), len(tree) - 1)
    awaits = np.zeros(len(frames), bool)
    awaits[contents.column("coroutines")] = True
    calls_back = np.array([f.function == "Handle._run" and f.file.endswith("asyncio/events.py") for f in frames])
    covered = float(((contents.ends or contents.until) - (contents.begins or 0)) * MICROSECOND)
    samples = with_loops(samples, tree.containing(awaits), tree.containing(calls_back), covered)
    thread, start, span, name, stack, labels, job, doubt = contents.column("events").reshape(-1, 8).copy().T
    names, metric = np.unique(name, return_inverse=True)
    times, weight = (start * MICROSECOND, span * MICROSECOND), contents.reals("events")[:, 0]
    events = Events(thread, *times, metric, stack, labels, job, doubt.astype(np.float64), weight)
    return with_events(samples, events, [contents.strings[name] for name in names.tolist()], contents.facts.metrics)


def _resident(contents: Contents) -> Resident:
    pid, time, size = contents.column("resident").reshape(-1, 3).T
    return Resident(time * MICROSECOND, running_total(pid, size))


def _frames_with_texts(contents: Contents) -> Iterator[Frame]:
    texts = {file: text.split("\n") for file, text in contents.sources.items() if isinstance(text, str)}
    for frame in contents.frames:
        lines = texts.get(frame.file, ())
        yield frame._replace(source=lines[frame.line - 1]) if 0 < frame.line <= len(lines) else frame
