"""Builds a profile from the blocks of a recording."""

import io
import math
import re
import struct
from array import array
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.formats.tprof.blocks import read_blocks
from truthprof.formats.tprof.columns import Columns
from truthprof.formats.tprof.derived import Events, units_of, with_events, with_loops, with_waits
from truthprof.formats.tprof.jobs import join_jobs
from truthprof.formats.tprof.schema import Block, Facts, decode_text
from truthprof.model.arrays import Flags, Floats, Ids, constant, sum_by
from truthprof.model.blame import tenures_from
from truthprof.model.calibration import Calibrated, KernelTimes, calibrate
from truthprof.model.profile import Frame, Known, LabelSet, Profile, Provenance, Resident, Samples, Thread, rows_of
from truthprof.model.stacks import NO_STACK, Stacks
from truthprof.model.transforms import clip_time, ignore, restart_clock
from truthprof.model.vocabulary import NO_PYTHON_FRAME, TASK_WALL, UNKNOWN_HOLDER, UNREAD, UNSAMPLED, Cause, State

_MICROSECOND = np.float64(1e-6)
#: The sample at each end of a `truthprof.profile` block may have been taken just outside it.
_ENDS_OF_A_BLOCK = re.compile(r"/truthprof/api/recording\.py$")
_LONGEST_INTERRUPT = 30e-6
#: A thread that began to run after the instant says little about it. Calibration gives the rest of the weight to
#: the state that the thread was really in.
_OVERTAKEN_WEIGHT = 0.02


def read(file: BinaryIO, path: Path, salvage: bool, most_samples: float = math.inf) -> Profile:
    """A recording with more than about `most_samples` is thinned to that many."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return Recording(file, path, most_samples / max(size, 1)).read(salvage)


class Recording:
    def __init__(self, file: BinaryIO, path: Path, samples_per_byte: float = math.inf) -> None:
        self._file, self._path = file, path
        self._facts = Facts(b"", 0, "")
        self._until, self._finished = 0, False
        self._notes: list[str] = []
        self._pythons: set[str] = set()
        self._strings: list[str] = []
        self._frames: list[Frame] = []
        self._threads: list[Thread] = []
        self._last_pauses = 0
        self._samples = Columns(samples_per_byte)
        self._columns = {
            name: array("q")
            for name in (
                "stack_parent",
                "stack_frame",
                "unseen",
                "ending",
                "jobs",
                "holders",
                "resident",
                "coroutines",
                "events",
            )
        }
        self._event_weights = array("d")
        self._label_sets: list[LabelSet] = [{}]
        self._sources: dict[str, int | str] = {}
        self._begins: int | None = None
        self._ends: int | None = None

    def read(self, salvage: bool = False) -> Profile:
        """All that has been written so far. Another call takes in what has been added since."""
        try:
            position = self._file.tell()
            for block in read_blocks(self._file, self._path, salvage):
                self._add(block)
                self._samples.add(block, -position + (position := self._file.tell()))
            return self._profile()
        except (LookupError, ValueError, OverflowError, struct.error):
            raise TruthprofError(f"{self._path} is damaged: its blocks do not fit together") from None

    def _add(self, block: Block) -> None:
        strings, columns = self._strings, self._columns
        self._facts = block.facts or self._facts
        self._until, self._finished = max(block.until, self._until), block.finished
        self._notes += block.notes
        self._pythons.update(version for _, version in block.pythons)
        strings += map(decode_text, block.strings)
        self._frames += [Frame(strings[a], strings[b], strings[c], *rest) for a, b, c, *rest in block.frames]
        for pid, tid, unseen in block.threads:
            self._threads.append(Thread(pid, tid, ""))
            columns["unseen"].append(unseen)
            columns["ending"].append(-1)
        for thread, text in block.names:
            self._threads[thread] = self._threads[thread]._replace(name=strings[text])
        for thread, at, paused in block.endings:
            columns["ending"][thread] = at
            self._last_pauses += paused
        for name in ("jobs", "holders", "resident"):
            columns[name].extend(chain.from_iterable(getattr(block, name)))
        for event in block.events:
            columns["events"].extend(event[:-1])
            self._event_weights.append(event[-1])
        self._label_sets += [{strings[key]: strings[value] for key, value in pairs} for pairs in block.label_sets]
        self._sources |= {strings[file]: checksum for file, checksum in block.files}
        self._sources |= {strings[file]: strings[text] for file, text in block.texts}
        self._begins = self._begins if block.begins is None else block.begins
        self._ends = self._ends if block.ends is None else block.ends
        for name in ("stack_parent", "stack_frame", "coroutines"):
            columns[name].fromlist(getattr(block, name))

    def _profile(self) -> Profile:
        taken, clocks = self._samples.samples(), self._samples.clocks()
        self._check(taken, clocks)
        stacks = Stacks(
            np.arange(len(self._column("stack_parent"))) - self._column("stack_parent"), self._column("stack_frame")
        )
        fresh, block = self._fresh_samples(taken, stacks), taken["stretch"]
        holds, hold_block = self._holds(fresh, block)
        samples = Samples.joined(fresh, holds)
        stretch, kernel = self._kernel_times(samples.thread, np.append(block, hold_block), clocks)
        calibrated = calibrate(samples, stretch, np.arange(len(samples)) >= len(fresh), kernel, len(self._threads))
        everything = Samples.joined(calibrated.samples, self._unsampled(calibrated, len(stacks)))
        elapsed = float(self._until * _MICROSECOND)
        provenance = Provenance(
            self._facts.capture,
            tuple(sorted(self._pythons)),
            calibrated.kernel_gap,
            self._cost(fresh, int(taken["paused"].sum()), elapsed),
            self._finished,
            tuple(self._notes),
            self._samples.thinning,
        )
        frames = (*self._frames_with_texts(), Frame(UNSAMPLED), Frame(UNKNOWN_HOLDER))
        tree = stacks.with_roots([len(self._frames), len(self._frames) + 1])
        worthwhile = self._worth_keeping(everything, fresh, stacks)
        kept = everything if worthwhile.all() else everything.select(worthwhile)
        del everything, calibrated, samples, holds
        if self._facts.metrics:
            kept = self._with_derived_metrics(kept, frames, tree, elapsed)
        number, start, duration, labels = self._column("jobs").reshape(-1, 4).T
        kept, label_sets, jobs = join_jobs(
            kept,
            self._label_sets,
            number,
            start * _MICROSECOND,
            duration * _MICROSECOND,
            labels,
        )
        profile = Profile(
            decode_text(self._facts.title),
            elapsed,
            frames,
            tree,
            tuple(self._threads),
            kept,
            units_of(kept, self._facts.metrics),
            provenance,
            Known(quality=True, sample_count=True, timeline=True),
            label_sets=label_sets,
            jobs=jobs,
            sources=dict(self._sources),
            resident=self._resident(),
            partial=frozenset(kept.weights) - {"wall", "cpu", "blame", TASK_WALL},
        )
        if self._begins is None:
            return profile
        ends = self._until if self._ends is None else self._ends
        profile = ignore(profile, _ENDS_OF_A_BLOCK)
        return restart_clock(clip_time(profile, float(self._begins * _MICROSECOND), float(ends * _MICROSECOND)))

    def _with_derived_metrics(
        self, samples: Samples, frames: tuple[Frame, ...], tree: Stacks, elapsed: float
    ) -> Samples:
        resource, thread, since = self._column("holders").reshape(-1, 3).T
        samples = with_waits(samples, tenures_from(resource, thread, since * _MICROSECOND, elapsed), len(tree) - 1)
        awaits = np.zeros(len(frames), bool)
        awaits[self._column("coroutines")] = True
        calls_back = np.array([f.function == "Handle._run" and f.file.endswith("asyncio/events.py") for f in frames])
        samples = with_loops(samples, tree.containing(awaits), tree.containing(calls_back), elapsed)
        thread, start, span, name, stack, labels, job, doubt = self._column("events").reshape(-1, 8).copy().T
        names, metric = np.unique(name, return_inverse=True)
        times, weight = (start * _MICROSECOND, span * _MICROSECOND), np.array(self._event_weights)
        events = Events(thread, *times, metric, stack, labels, job, doubt.astype(np.float64), weight)
        return with_events(samples, events, [self._strings[name] for name in names.tolist()], self._facts.metrics)

    def _resident(self) -> Resident:
        pid, time, size = self._column("resident").reshape(-1, 3).T
        order = np.argsort(pid, kind="stable")
        change = np.empty_like(size)
        change[order] = size[order] - np.roll(size[order], 1) * (np.diff(pid[order], prepend=-1) == 0)
        return Resident(time * _MICROSECOND, np.cumsum(change).astype(np.float64))

    def _frames_with_texts(self) -> Iterator[Frame]:
        texts = {file: text.split("\n") for file, text in self._sources.items() if isinstance(text, str)}
        for frame in self._frames:
            lines = texts.get(frame.file, ())
            yield frame._replace(source=lines[frame.line - 1]) if 0 < frame.line <= len(lines) else frame

    def _column(self, name: str) -> Ids:
        return np.frombuffer(self._columns[name], np.int64)

    def _check(self, taken: dict[str, Ids], clocks: Ids) -> None:
        column = self._column
        parents = np.arange(len(column("stack_parent"))) - column("stack_parent")
        ranges: list[tuple[Ids, Ids | float]] = [
            (taken["thread"], len(self._threads)),
            (clocks[:, 1], len(self._threads)),
            (taken["state"], len(State)),
            (taken["stack"], len(parents)),
            (column("stack_frame"), len(self._frames)),
            (parents - NO_STACK, np.arange(len(parents)) + 1),
            (taken["span"], np.inf),
            (taken["labels"], len(self._label_sets)),
            (taken["cause"], len(Cause)),
            (taken["step"], 2),
            (column("events")[0::8], len(self._threads)),
            (column("events")[2::8], np.inf),
            (column("events")[4::8], len(parents)),
            (column("events")[5::8], len(self._label_sets)),
            (column("jobs")[2::4], np.inf),
            (column("jobs")[3::4], len(self._label_sets)),
        ]
        in_range = all(((values >= 0) & (values < limit)).all() for values, limit in ranges)
        sound_weights = all(0 <= weight < 1e30 for weight in self._event_weights)
        if not (in_range and sound_weights and len(column("stack_frame")) == len(parents)):
            raise ValueError

    def _stacks_named(self, name: str, stacks: Stacks) -> Flags:
        named = np.array([frame.function == name and not frame.file for frame in self._frames], bool)
        return stacks.containing(named)

    def _fresh_samples(self, taken: dict[str, Ids], stacks: Stacks) -> Samples:
        thread, state, stack = taken["thread"], taken["state"], taken["stack"]
        span, late, paused = (taken[name] * _MICROSECOND for name in ("span", "late", "paused"))
        unpaused = np.maximum(span - paused, _MICROSECOND)
        unpaused *= np.where(taken["overtaken"], _OVERTAKEN_WEIGHT, 1)
        return Samples(
            start=taken["start"] * _MICROSECOND,
            duration=span,
            thread=thread,
            stack=stack,
            state=state,
            observations=np.ones(len(span)),
            lateness=late,
            doubt=self._stacks_named(UNREAD, stacks)[stack].astype(np.float64),
            labels=taken["labels"],
            job=taken["job"],
            cause=taken["cause"],
            holder=taken["resource"] if self._facts.metrics else constant(NO_STACK, len(span)),
            step=np.cumsum(taken["step"] | (np.diff(thread, prepend=-1) != 0)),
            # No instant falls within our own pause, so it is moved back to the sample that caused it.
            weights={"wall": unpaused + np.roll(paused, -1), "cpu": unpaused * (state == State.RUNNING)},
        )

    def _holds(self, fresh: Samples, block: Ids) -> tuple[Samples, Ids]:
        """A thread keeps a sample's stack and state until its next sample or its end."""
        ending = np.where(self._column("ending") < 0, self._until, self._column("ending")) * _MICROSECOND
        has_next = np.append(fresh.thread[1:] == fresh.thread[:-1], False)[: len(fresh)]
        start = fresh.start + fresh.duration
        duration = np.where(has_next, np.roll(fresh.start, -1), ending[fresh.thread]) - start
        holds = replace(
            fresh,
            start=start,
            duration=duration,
            observations=np.maximum(duration / np.maximum(fresh.duration, _MICROSECOND), 1),
            lateness=np.zeros_like(start),
            weights={"wall": duration, "cpu": np.zeros_like(start)},
        )
        real = duration > _MICROSECOND
        return holds.select(real), np.where(has_next, np.roll(block, -1), block)[real]

    def _kernel_times(self, thread: Ids, block: Ids, clocks: Ids) -> tuple[Ids, KernelTimes]:
        """Each thread's share of each block is a stretch. Returns each row's, and the kernel's times for all."""
        clock_block, clock_thread, *times = clocks.T
        blocks = max(self._samples.stretches, 1)
        keys = np.append(thread * blocks + block, clock_thread * blocks + clock_block)
        stretches, stretch = np.unique(keys, return_inverse=True)
        sums = (sum_by(stretch[len(thread) :], time * _MICROSECOND, len(stretches)) for time in times)
        return stretch[: len(thread)], KernelTimes(stretches // blocks, *sums)

    def _unsampled(self, calibrated: Calibrated, stack: int) -> Samples:
        """Rows for time that the kernel counted and no sample saw, each as long as its thread's life."""
        samples, count = calibrated.samples, len(self._threads)
        birth, death = np.full(count, self._until * _MICROSECOND), np.zeros(count)
        np.minimum.at(birth, samples.thread, samples.start)
        np.maximum.at(death, samples.thread, samples.start + samples.duration)
        before_found = self._column("unseen") * _MICROSECOND
        nothing, running = np.zeros(count), np.full(count, State.RUNNING)

        def rows(start: Floats, end: Floats, state: Ids, wall: Floats, cpu: Floats) -> Samples:
            duration, weights = np.maximum(end - start, _MICROSECOND), {"wall": wall, "cpu": cpu}
            columns = {"thread": np.arange(count), "stack": np.full(count, stack), "observations": nothing}
            return rows_of(weights, start=start, duration=duration, state=state, doubt=nothing + 1, **columns)

        parts = [rows(np.maximum(birth - before_found, 0), birth, running, before_found, before_found)]
        for state in State:
            cpu = calibrated.unsampled_cpu if state is State.RUNNING else nothing
            parts.append(rows(birth, death, np.full(count, state), calibrated.unsampled_wall[:, state], cpu))
        return Samples.joined(*parts)

    def _worth_keeping(self, samples: Samples, fresh: Samples, stacks: Stacks) -> Flags:
        """A thread that never ran Python, such as a BLAS worker, counts only while it runs."""
        in_python = ~self._stacks_named(NO_PYTHON_FRAME, stacks)[fresh.stack]
        python_thread = sum_by(fresh.thread, in_python, len(self._threads)) > 0
        weighty = samples.weights["wall"] + samples.weights["cpu"] > 0
        running: Flags = samples.state == State.RUNNING
        return weighty & (python_thread[samples.thread] | running)

    def _cost(self, fresh: Samples, paused: int, elapsed: float) -> float | None:
        running = fresh.state == State.RUNNING
        if not running.any():
            return 0.0 if len(fresh) else None
        # The timer's interrupt comes before the pause that the kernel reports. A prompt wake-up shows its length.
        interrupt = min(float(np.quantile(fresh.lateness[running], 0.25)), _LONGEST_INTERRUPT)
        taken = (paused + self._last_pauses) * _MICROSECOND + interrupt * running.sum() * self._samples.thinning
        return float(taken / max(fresh.duration[running].sum(), elapsed))
