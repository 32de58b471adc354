"""Builds a profile from the blocks of a recording."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.formats.tprof.blocks import read_blocks
from truthprof.formats.tprof.jobs import join_jobs
from truthprof.formats.tprof.schema import Block, Facts, decode_text
from truthprof.model.arrays import Flags, Floats, Ids, sum_by
from truthprof.model.calibration import Calibrated, KernelTimes, calibrate
from truthprof.model.profile import Frame, Known, LabelSet, Profile, Provenance, Samples, Thread
from truthprof.model.stacks import NO_STACK, Stacks
from truthprof.model.transforms import clip_time, ignore, restart_clock
from truthprof.model.vocabulary import NO_PYTHON_FRAME, UNREAD, UNSAMPLED, State

_MICROSECOND = np.float64(1e-6)
_SAMPLE_COLUMNS = ("thread", "start", "span", "state", "late", "paused", "overtaken", "stack")
_OPTIONAL_COLUMNS = ("labels", "job")
#: The sample at each end of a `truthprof.profile` block may have been taken just outside it.
_ENDS_OF_A_BLOCK = re.compile(r"/truthprof/api/recording\.py$")
_LONGEST_INTERRUPT = 30e-6
#: A thread that began to run after the instant says little about it. Calibration gives the rest of the weight to
#: the state that the thread was really in.
_OVERTAKEN_WEIGHT = 0.02


def read(file: BinaryIO, path: Path, salvage: bool) -> Profile:
    return Recording(file, path).read(salvage)


class Recording:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        self._facts = Facts(b"", 0, "")
        self._until, self._finished = 0, False
        self._notes: list[str] = []
        self._pythons: set[str] = set()
        self._strings: list[str] = []
        self._frames: list[Frame] = []
        self._threads: list[Thread] = []
        self._block_count = self._last_pauses = 0
        names = (*_SAMPLE_COLUMNS, "block", "stack_parent", "stack_frame", "unseen", "ending", "clocks", "jobs")
        self._columns = {name: array("q") for name in (*names, *_OPTIONAL_COLUMNS)}
        self._label_sets: list[LabelSet] = [{}]
        self._sources: dict[str, int | str] = {}
        self._begins: int | None = None
        self._ends: int | None = None

    def read(self, salvage: bool = False) -> Profile:
        """All that has been written so far. Another call takes in what has been added since."""
        try:
            for block in read_blocks(self._file, self._path, salvage):
                self._add(block)
            return self._profile()
        except (LookupError, ValueError, OverflowError):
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
        for clock in block.clocks:
            columns["clocks"].extend((self._block_count, *clock))
        for job in block.jobs:
            columns["jobs"].extend(job)
        self._label_sets += [{strings[key]: strings[value] for key, value in pairs} for pairs in block.label_sets]
        self._sources |= {strings[file]: checksum for file, checksum in block.files}
        self._sources |= {strings[file]: strings[text] for file, text in block.texts}
        self._begins = self._begins if block.begins is None else block.begins
        self._ends = self._ends if block.ends is None else block.ends
        for name in _OPTIONAL_COLUMNS:
            if values := getattr(block, name):
                self._pad(name)
                columns[name].fromlist(values)
        for name in (*_SAMPLE_COLUMNS, "stack_parent", "stack_frame"):
            columns[name].fromlist(getattr(block, name))
        columns["block"].fromlist([self._block_count] * len(block.thread))
        self._block_count += 1

    def _profile(self) -> Profile:
        self._check()
        stacks = Stacks(
            np.arange(len(self._column("stack_parent"))) - self._column("stack_parent"), self._column("stack_frame")
        )
        fresh, block = self._fresh_samples(stacks)
        holds, hold_block = self._holds(fresh, block)
        samples = Samples.joined(fresh, holds)
        stretch, kernel = self._kernel_times(samples.thread, np.append(block, hold_block))
        calibrated = calibrate(samples, stretch, np.arange(len(samples)) >= len(fresh), kernel, len(self._threads))
        everything = Samples.joined(calibrated.samples, self._unsampled(calibrated, len(stacks)))
        elapsed = float(self._until * _MICROSECOND)
        provenance = Provenance(
            self._facts.capture,
            tuple(sorted(self._pythons)),
            calibrated.kernel_gap,
            self._cost(fresh, elapsed),
            self._finished,
            tuple(self._notes),
        )
        number, start, duration, labels = self._column("jobs").reshape(-1, 4).T
        kept, label_sets, jobs = join_jobs(
            everything.select(self._worth_keeping(everything, fresh, stacks)),
            self._label_sets,
            number,
            start * _MICROSECOND,
            duration * _MICROSECOND,
            labels,
        )
        profile = Profile(
            decode_text(self._facts.title),
            elapsed,
            (*self._frames_with_texts(), Frame(UNSAMPLED)),
            stacks.with_roots([len(self._frames)]),
            tuple(self._threads),
            kept,
            {"wall": "seconds", "cpu": "seconds"},
            provenance,
            Known(quality=True, sample_count=True, timeline=True),
            label_sets=label_sets,
            jobs=jobs,
            sources=dict(self._sources),
        )
        if self._begins is None:
            return profile
        ends = self._until if self._ends is None else self._ends
        profile = ignore(profile, _ENDS_OF_A_BLOCK)
        return restart_clock(clip_time(profile, float(self._begins * _MICROSECOND), float(ends * _MICROSECOND)))

    def _frames_with_texts(self) -> Iterator[Frame]:
        texts = {file: text.split("\n") for file, text in self._sources.items() if isinstance(text, str)}
        for frame in self._frames:
            lines = texts.get(frame.file, ())
            yield frame._replace(source=lines[frame.line - 1]) if 0 < frame.line <= len(lines) else frame

    def _pad(self, name: str) -> None:
        column = self._columns[name]
        column.frombytes(bytes(column.itemsize * (len(self._columns["thread"]) - len(column))))

    def _optional(self, name: str, order: Ids) -> Ids:
        if not self._columns[name]:
            return np.broadcast_to(np.int64(0), order.shape)
        self._pad(name)
        return self._column(name)[order]

    def _column(self, name: str) -> Ids:
        return np.frombuffer(self._columns[name], np.int64)

    def _check(self) -> None:
        column = self._column
        parents = np.arange(len(column("stack_parent"))) - column("stack_parent")
        ranges: list[tuple[Ids, Ids | float]] = [
            (column("thread"), len(self._threads)),
            (column("clocks")[1::5], len(self._threads)),
            (column("state"), len(State)),
            (column("stack"), len(parents)),
            (column("stack_frame"), len(self._frames)),
            (parents - NO_STACK, np.arange(len(parents)) + 1),
            (column("span"), np.inf),
            (column("labels"), len(self._label_sets)),
            (column("jobs")[2::4], np.inf),
            (column("jobs")[3::4], len(self._label_sets)),
        ]
        if (
            any(((values < 0) | (values >= limit)).any() for values, limit in ranges)
            or len({len(column(name)) for name in _SAMPLE_COLUMNS}) != 1
            or len(column("stack_frame")) != len(parents)
        ):
            raise ValueError

    def _stacks_named(self, name: str, stacks: Stacks) -> Flags:
        named = np.array([frame.function == name and not frame.file for frame in self._frames], bool)
        return stacks.containing(named)

    def _fresh_samples(self, stacks: Stacks) -> tuple[Samples, Ids]:
        """The samples as taken, in order of thread and then of time, and the block that each is from."""
        order = np.argsort(self._column("thread"), kind="stable")
        thread, state, stack = (self._column(name)[order] for name in ("thread", "state", "stack"))
        span, late, paused = (self._column(name)[order] * _MICROSECOND for name in ("span", "late", "paused"))
        unpaused = np.maximum(span - paused, _MICROSECOND)
        unpaused *= np.where(self._column("overtaken")[order], _OVERTAKEN_WEIGHT, 1)
        samples = Samples(
            start=np.cumsum(self._column("start"))[order] * _MICROSECOND,
            duration=span,
            thread=thread,
            stack=stack,
            state=state,
            observations=np.ones(len(order)),
            lateness=late,
            doubt=self._stacks_named(UNREAD, stacks)[stack].astype(np.float64),
            labels=self._optional("labels", order),
            job=self._optional("job", order),
            # No instant falls within our own pause, so it is moved back to the sample that caused it.
            weights={"wall": unpaused + np.roll(paused, -1), "cpu": unpaused * (state == State.RUNNING)},
        )
        return samples, self._column("block")[order]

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

    def _kernel_times(self, thread: Ids, block: Ids) -> tuple[Ids, KernelTimes]:
        """Each thread's share of each block is a stretch. Returns each row's, and the kernel's times for all."""
        clock_block, clock_thread, *times = self._column("clocks").reshape(-1, 5).T
        keys = np.append(thread * self._block_count + block, clock_thread * self._block_count + clock_block)
        stretches, stretch = np.unique(keys, return_inverse=True)
        sums = (sum_by(stretch[len(thread) :], time * _MICROSECOND, len(stretches)) for time in times)
        return stretch[: len(thread)], KernelTimes(stretches // max(self._block_count, 1), *sums)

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
            threads, stacks, none = np.arange(count), np.full(count, stack), np.zeros(count, np.int64)
            return Samples(start, duration, threads, stacks, state, nothing, nothing, nothing + 1, none, none, weights)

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

    def _cost(self, fresh: Samples, elapsed: float) -> float | None:
        running = fresh.state == State.RUNNING
        if not running.any():
            return 0.0 if len(fresh) else None
        # The timer's interrupt comes before the pause that the kernel reports. A prompt wake-up shows its length.
        interrupt = min(float(np.quantile(fresh.lateness[running], 0.25)), _LONGEST_INTERRUPT)
        taken = (self._column("paused").sum() + self._last_pauses) * _MICROSECOND + interrupt * running.sum()
        return float(taken / max(fresh.duration[running].sum(), elapsed))
