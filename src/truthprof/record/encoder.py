"""Turns the sampler's batches into blocks of a recording: names each site once, and each stack."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from truthprof.formats.tprof.schema import END_OF_TIME, NO_PARENT, OPTIONAL_COLUMNS, Block, decode_text, encode_text
from truthprof.model.vocabulary import GC, NO_PYTHON_FRAME, PROBE, TASK_WALL, Cause, Unit
from truthprof.probe.mailbox import END
from truthprof.record.messages import NOBODY, Batch, Sample
from truthprof.record.sources import Sources
from truthprof.target.code import UNREAD_SITE, Site, marker
from truthprof.target.linetable import position_of
from truthprof.target.tasks import Suspended

if TYPE_CHECKING:
    from truthprof.record.native import NativeFrames

_NO_FRAME = marker(NO_PYTHON_FRAME)
_ADDED_FRAMES: dict[int, Site] = {Cause.GC: marker(GC), Cause.PROBE: marker(PROBE)}
# A table that outgrows its limit starts afresh. That repeats entries in the file, and bounds our memory.
_MAX_STACKS, _MAX_FRAMES, _MAX_LINETABLE_BYTES = 150_000, 25_000, 8 << 20
#: What labels and middleware put between the program's own frames.
_WRAPPERS, _HIDDEN = (
    re.compile(r"/truthprof/probe/(causal/\w+|instrumenter|labels|locks|mailbox|middleware|progress|wrapping)\.py$"),
    -1,
)
_PROBES = re.compile(
    r"^<truthprof>$|/truthprof/probe/"
    r"(attached|early|heap|late|ledger|line|returns|rewriting|sampling|splicing|tables|timing|unwiring|wiring)\.py$"
)
_MAX_FILES = 25_000
_LONGEST_LABEL = 500
_JOB_BITS = (1 << 63) - 1


class Place(NamedTuple):
    thread: int
    time: int
    stack: int
    labels: int
    job: int


class _Thread:
    def __init__(self, number: int, pid: int) -> None:
        self.number, self.pid = number, pid
        #: Its latest stack: the sites, and the stack's id at each depth.
        self.sites: list[Site | None] = []
        self.path = [NO_PARENT]
        self.step = 0


class Encoder:
    def __init__(self, origin: int, sources: Sources, sampler_numbers: Iterator[int] | None = None) -> None:
        """`sampler_numbers` are needed where the sampler has served another encoder before."""
        self.block = Block()
        #: Source code that is in no file, such as a notebook's cells. Only what was sampled is kept.
        self.texts: Mapping[str, str] = {}
        self._origin, self._sources = origin, sources
        self._strings: dict[str, int] = {}
        self._sites: dict[Site, int] = {}
        self._frames: dict[tuple[int, ...], int] = {}
        self._stacks: dict[int, int] = {}
        self._linetables: dict[bytes, bytes] = {}
        self._linetable_bytes = 0
        self._string_ids, self._frame_ids, self._stack_ids, self._thread_ids = (itertools.count() for _ in range(4))
        #: By the sampler's number. The file's numbers also count the event loops, which hold suspended tasks.
        self._threads: dict[int, _Thread] = {}
        self._sampler_numbers = sampler_numbers or itertools.count()
        self._loops: dict[tuple[int, int], int] = {}
        self._probed: dict[tuple[int, int], int] = {}
        self._gaps: dict[str, float] = {}
        self._resources: dict[tuple[int, int], int] = {}
        self._resource_ids = itertools.count(1)
        #: By process, if native frames are wanted.
        self.native: dict[int, NativeFrames] = {}
        self._last_start = 0
        self._files: set[str] = set()
        self._label_sets: dict[tuple[tuple[str, str], ...], int] = {(): 0}
        self._label_set_ids = itertools.count(1)

    def take_block(self) -> Block:
        block, self.block = self.block, Block(until=self.block.until)
        for name in OPTIONAL_COLUMNS:
            if not any(column := getattr(block, name)):
                column.clear()
        if len(self._label_sets) > _MAX_FRAMES:
            self._label_sets = {(): 0}
            self._strings.clear()
        if len(self._resources) > _MAX_STACKS:
            self._resources.clear()
        if len(self._probed) > _MAX_FRAMES:
            self._probed.clear()
        if len(self._stacks) > _MAX_STACKS:
            self._stacks.clear()
        if len(self._sites) > _MAX_FRAMES or self._linetable_bytes > _MAX_LINETABLE_BYTES:
            for table in (self._sites, self._frames, self._strings, self._linetables):
                table.clear()
            self._linetable_bytes = 0
        return block

    def add(self, batch: Batch, until: int) -> Iterator[None]:
        """Yields after each sample, for the caller to see to what cannot wait."""
        block = self.block
        block.until = self.microseconds(until)
        threads = self._threads
        for pid, tid, unseen in batch.threads:
            threads[next(self._sampler_numbers)] = _Thread(next(self._thread_ids), pid)
            block.threads.append((pid, tid, unseen // 1000))
        block.names += [(threads[number].number, self._string(name)) for number, name in batch.names]
        for sample in batch.samples:
            self._add_sample(sample)
            yield
        for pid, address, number, at in batch.holders:
            holder = threads[number].number if number in threads else NOBODY
            block.holders.append((self._resource(pid, address), holder, self.microseconds(at)))
        for number, at, metric, weight, doubt, sites, text in batch.events:
            self._add_event(threads[number].number, threads[number].pid, at, at, metric, weight, doubt, sites, text)
            yield
        block.clocks += [(threads[n].number, a // 1000, b // 1000, c // 1000) for n, a, b, c in batch.clocks]
        for number, at, paused in batch.endings:
            block.endings.append((threads.pop(number).number, self.microseconds(at), paused // 1000))
        for message in b"".join(batch.messages).split(END)[:-1]:
            with contextlib.suppress(ValueError):  # One that was overwritten as it was read.
                self._job(decode_text(message))

    def add_task(self, pid: int, task: Suspended, start: int, end: int) -> None:
        if (pid, task.loop) not in self._loops:
            self._loops[pid, task.loop] = number = next(self._thread_ids)
            self.block.threads.append((pid, 0, 0))
            self.block.names.append((number, self._string(f"[tasks of loop {len(self._loops)}]")))
        weight, doubt = task.weight * (end - start) / 1e9, int(UNREAD_SITE in task.sites)
        self._add_event(self._loops[pid, task.loop], pid, start, end, TASK_WALL, weight, doubt, task.sites, task.labels)

    def declare(self, metric: str, unit: Unit, gap: float = 0) -> None:
        """A probe's metric, and the mean weight between its samples, if it is not exact. The largest gap counts."""
        if gap > self._gaps.get(metric, -1):
            self._gaps[metric] = gap
            self.block.metrics.append((self._string(metric), unit, gap))

    def locate(
        self, pid: int, tid: int, at: int, sites: Sequence[Site | None], text: str = "", in_probe: bool = False
    ) -> Place:
        """Numbers for where a probe's event happened. `in_probe` says that the stack ends in the probe's own frames."""
        if in_probe:
            sites = list(itertools.takewhile(lambda site: not (site and _PROBES.search(site[1])), sites))
        if (pid, tid) not in self._probed:
            self._probed[pid, tid] = next(self._thread_ids)
            self.block.threads.append((pid, tid, 0))
        stack = self._extend([NO_PARENT], pid, sites)
        return Place(self._probed[pid, tid], self.microseconds(at), stack, *self._labels(text))

    def add_figure(self, metric: str, place: Place, weight: float, chance: float = 1) -> None:
        """`weight` is already scaled up by the `chance` with which the event was sampled."""
        self.block.figures.append((*place[:2], self._string(metric), *place[2:], weight, chance))

    def add_resident(self, pid: int, at: int, size: int) -> None:
        self.block.resident.append((pid, self.microseconds(at), size))

    def finish(self) -> None:
        self.block.texts = [(self._string(f), self._string(text)) for f, text in self.texts.items() if f in self._files]
        self.block.finished = True

    def microseconds(self, instant: int) -> int:
        return (instant - self._origin) // 1000

    def _labels(self, text: str) -> tuple[int, int]:
        """The numbers of a set of labels and of a job, given as probe/labels.py writes them."""
        entries = (entry.partition("=") for entry in text.split("\0"))
        labels = {key: value[:_LONGEST_LABEL] for key, equals, value in entries if equals}
        job = labels.pop("", "")
        pairs = tuple(sorted(labels.items()))
        if pairs not in self._label_sets:
            self._label_sets[pairs] = next(self._label_set_ids)
            self.block.label_sets.append([(self._string(key), self._string(value)) for key, value in pairs])
        return self._label_sets[pairs], int(job) & _JOB_BITS if job.isdecimal() else 0

    def _job(self, message: str) -> None:
        number, started, ended, text = message.split(" ", 3)
        start, end = self.microseconds(int(started)), self.microseconds(int(ended))
        if -END_OF_TIME < start <= end and 0 <= end < END_OF_TIME:  # Garbage would spoil the whole recording.
            self.block.jobs.append((int(number) & _JOB_BITS, start, end - start, self._labels(text)[0]))

    def _add_sample(self, sample: Sample) -> None:
        number, start, end, state, late, paused, overtaken, kept, sites, text, cause, resource, step, native = sample
        block, thread = self.block, self._threads[number]
        start, end = self.microseconds(start), self.microseconds(end)
        thread.sites[kept:] = sites
        del thread.path[kept + 1 :]
        stack = self._extend(thread.path, thread.pid, sites)
        if native and thread.pid in self.native:
            stack = self._extend([NO_PARENT], thread.pid, self.native[thread.pid].interleave(thread.sites, native))
        labels, job = self._labels(text) if text else (0, 0)
        block.thread.append(thread.number)
        block.start.append(start - self._last_start)
        block.span.append(end - start)
        block.state.append(int(state))
        block.late.append(late // 1000)
        block.paused.append((paused + 500) // 1000)
        block.overtaken.append(int(overtaken))
        block.stack.append(self._child(stack, thread.pid, _ADDED_FRAMES[cause]) if cause in _ADDED_FRAMES else stack)
        block.labels.append(labels)
        block.job.append(job)
        block.cause.append(int(cause))
        block.resource.append(resource and self._resource(thread.pid, resource))
        block.step.append(int(step != thread.step))
        self._last_start, thread.step = start, step

    def _add_event(
        self,
        thread: int,
        pid: int,
        start: int,
        end: int,
        metric: str,
        weight: float,
        doubt: int,
        sites: list[Site | None],
        text: str,
    ) -> None:
        stack, start, end = self._extend([NO_PARENT], pid, sites), self.microseconds(start), self.microseconds(end)
        self.block.events.append(
            (thread, start, end - start, self._string(metric), stack, *self._labels(text), doubt, weight)
        )

    def _resource(self, pid: int, address: int) -> int:
        if (pid, address) not in self._resources:
            self._resources[pid, address] = next(self._resource_ids)
        return self._resources[pid, address]

    def _extend(self, path: list[int], pid: int, sites: Sequence[Site | None]) -> int:
        stack = path[-1]
        for site in sites:
            if site:
                stack = self._child(stack, pid, site)
            path.append(stack)
        return self._child(stack, pid, _NO_FRAME) if stack == NO_PARENT else stack

    def _child(self, parent: int, pid: int, site: Site) -> int:
        frame = self._sites.get(site)
        if frame is None:
            frame = self._frame(pid, site)
        if frame == _HIDDEN:
            return parent
        key = parent << 32 | frame
        stack = self._stacks.get(key)
        if stack is None:
            stack = self._stacks[key] = next(self._stack_ids)
            self.block.stack_parent.append(stack - parent)
            self.block.stack_frame.append(frame)
        return stack

    def _frame(self, pid: int, site: Site) -> int:
        function, file, first_line, linetable, instruction, awaits = site
        if _WRAPPERS.search(file):
            return _HIDDEN
        if _PROBES.search(file):
            return self._frame(pid, marker(PROBE))
        position = position_of(linetable, first_line, instruction)
        source = self._sources.line(pid, file, position.line) if file else ""
        if file not in self._files and len(self._files) < _MAX_FILES:
            self._files.add(file)
            if whole := self._sources.read(pid, file):
                self.block.files.append((self._string(file), whole.checksum))
        record = self._string(function), self._string(file), self._string(source), first_line, *position
        if record not in self._frames:
            self._frames[record] = next(self._frame_ids)
            self.block.frames.append(record)
            self.block.coroutines += [self._frames[record]] * awaits
        if linetable not in self._linetables:  # Each batch brings its own copy; keep one.
            self._linetables[linetable] = linetable
            self._linetable_bytes += len(linetable)
        frame = self._frames[record]
        self._sites[function, file, first_line, self._linetables[linetable], instruction, awaits] = frame
        return frame

    def _string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = next(self._string_ids)
            self.block.strings.append(encode_text(text))
        return self._strings[text]
