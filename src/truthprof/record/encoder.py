"""Turns the sampler's batches into blocks of a recording: names each site once, and each stack."""

import itertools
from collections.abc import Iterator

from truthprof.formats.tprof.schema import NO_PARENT, Block, encode_text
from truthprof.model.vocabulary import NO_PYTHON_FRAME
from truthprof.record.messages import Batch
from truthprof.record.sources import Sources
from truthprof.target.code import Site
from truthprof.target.linetable import position_of

_NO_FRAME: Site = (NO_PYTHON_FRAME, "", 0, b"", 0)
# A table that outgrows its limit starts afresh. That repeats entries in the file, and bounds our memory.
_MAX_STACKS, _MAX_FRAMES, _MAX_LINETABLE_BYTES = 150_000, 25_000, 8 << 20


class Encoder:
    def __init__(self, origin: int, sources: Sources) -> None:
        self.block = Block()
        self._origin, self._sources = origin, sources
        self._strings: dict[str, int] = {}
        self._sites: dict[Site, int] = {}
        self._frames: dict[tuple[int, ...], int] = {}
        self._stacks: dict[int, int] = {}
        self._linetables: dict[bytes, bytes] = {}
        self._linetable_bytes = 0
        self._string_ids, self._frame_ids, self._stack_ids, self._thread_ids = (itertools.count() for _ in range(4))
        #: For each live thread: its process, and the stack id at each depth of its latest stack.
        self._threads: dict[int, tuple[int, list[int]]] = {}
        self._last_start = 0

    def take_block(self) -> Block:
        block, self.block = self.block, Block(until=self.block.until)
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
        for pid, tid, unseen in batch.threads:
            self._threads[next(self._thread_ids)] = pid, [NO_PARENT]
            block.threads.append((pid, tid, unseen // 1000))
        block.names += [(thread, self._string(name)) for thread, name in batch.names]
        for thread, start, end, state, late, paused, overtaken, kept, sites in batch.samples:
            start, end = self.microseconds(start), self.microseconds(end)
            block.thread.append(thread)
            block.start.append(start - self._last_start)
            block.span.append(end - start)
            block.state.append(int(state))
            block.late.append(late // 1000)
            block.paused.append((paused + 500) // 1000)
            block.overtaken.append(int(overtaken))
            block.stack.append(self._stack(thread, kept, sites))
            self._last_start = start
            yield
        block.clocks += [(thread, a // 1000, b // 1000, c // 1000) for thread, a, b, c in batch.clocks]
        for thread, at, paused in batch.endings:
            block.endings.append((thread, self.microseconds(at), paused // 1000))
            del self._threads[thread]

    def microseconds(self, instant: int) -> int:
        return (instant - self._origin) // 1000

    def _stack(self, thread: int, kept: int, sites: list[Site | None]) -> int:
        pid, path = self._threads[thread]
        del path[kept + 1 :]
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
        key = parent << 32 | frame
        stack = self._stacks.get(key)
        if stack is None:
            stack = self._stacks[key] = next(self._stack_ids)
            self.block.stack_parent.append(stack - parent)
            self.block.stack_frame.append(frame)
        return stack

    def _frame(self, pid: int, site: Site) -> int:
        function, file, first_line, linetable, instruction = site
        position = position_of(linetable, first_line, instruction)
        source = self._sources.line(pid, file, position.line) if file else ""
        record = self._string(function), self._string(file), self._string(source), first_line, *position
        if record not in self._frames:
            self._frames[record] = next(self._frame_ids)
            self.block.frames.append(record)
        if linetable not in self._linetables:  # Each batch brings its own copy; keep one.
            self._linetables[linetable] = linetable
            self._linetable_bytes += len(linetable)
        frame = self._frames[record]
        self._sites[function, file, first_line, self._linetables[linetable], instruction] = frame
        return frame

    def _string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = next(self._string_ids)
            self.block.strings.append(encode_text(text))
        return self._strings[text]
