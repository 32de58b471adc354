"""What is taken from a thread only on request: native stacks, arguments, counters and the heap's waits."""

import contextlib
import time
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from truthprof.model.vocabulary import ARGUMENTS, State
from truthprof.probe import desk
from truthprof.record.capture import Capture, Sighting
from truthprof.record.counters import SWITCHES, CountingTimers
from truthprof.record.messages import Batch, NativeStack, label_text
from truthprof.record.options import Options
from truthprof.record.registers import STACK_POINTER, Method, Registers
from truthprof.target.code import Site
from truthprof.target.memory import SPAN, Unreadable
from truthprof.target.objects import Objects
from truthprof.target.variables import describe_call

if TYPE_CHECKING:
    from truthprof.record.thread import WatchedThread

_PAGE, _STACK_PAGES = 4096, 24
_LATE = 200_000


class Wishes(NamedTuple):
    options: Options
    native: Method | None
    counters: list[str]
    timers: CountingTimers | None


class Extras:
    def __init__(
        self, watched: "WatchedThread", objects: Objects, capture: Capture, batch: Batch, wishes: Wishes
    ) -> None:
        self.native: NativeStack | None = None
        self.labels = ""
        self.waits_for_us = False
        tid = watched.thread.inner_tid
        self._flag = (
            (SPAN.pack(desk.ADDRESS + 4 * (tid % desk.WAITERS), 4), tid.to_bytes(4, "little"))
            if wishes.options.samples_heap
            else None
        )
        self._watched, self._objects, self._capture, self._batch = watched, objects, capture, batch
        self._task, self._reader = watched.thread.task, watched.thread.reader
        self._functions, self._counts_switches = wishes.options.arguments, wishes.options.counters
        self._registers = Registers(self._task, wishes.native) if wishes.native else None
        self._last_wait: list[Site | None] = []
        self._endings: list[Callable[[], None]] = [self._registers.close] if self._registers else []
        if wishes.timers:
            for metric in wishes.counters:
                with contextlib.suppress(OSError):  # Out of lockable memory, say.
                    self._endings.append(wishes.timers.watch(self._task.tid, metric, self._sample_event))

    @property
    def needs_pause(self) -> bool:
        """Even of a thread that runs no Python."""
        return self._registers is not None

    def prepare(self) -> None:
        awake_for = time.monotonic_ns() - self._capture.arrived
        if self._registers and self._registers.let_run_into_timer():
            self._capture.arrived = time.monotonic_ns()
            self._watched.excuse(awake_for)

    def read(self, now: int) -> bool:
        reader = self._reader
        whole = reader.read(now)
        if self._flag:
            self.waits_for_us = self._objects.memory.gather(self._flag[0], 4) == self._flag[1]
        if self._functions:
            self.labels = ""
            with contextlib.suppress(Unreadable):
                self.labels = self._arguments()
        if self._registers:
            self.native = self._copy_stack(self._registers.read()) if whole else None
        return whole

    def note_switches(self, last: Sighting, seen: Sighting) -> None:
        """The switch into a wait that is seen is surely its line's. The others can only be guessed."""
        if not self._counts_switches:
            return
        switches, reader = seen.turns - last.turns - seen.nudges - (seen.state is State.RUNNING), self._reader
        if seen.state is not State.RUNNING:
            self._last_wait, switches = list(reader.sites), switches - 1
            self._add_event(SWITCHES, 1, 0, self._last_wait)
        if switches > 0:
            self._add_event(SWITCHES, switches, 1, self._last_wait or list(reader.sites))

    def close(self) -> None:
        while self._endings:
            self._endings.pop()()

    def _arguments(self) -> str:
        for frame in self._reader.activations():
            if frame.function in self._functions or frame.function.rpartition(".")[2] in self._functions:
                return label_text(ARGUMENTS, describe_call(self._objects, frame))
        return ""

    def _copy_stack(self, registers: list[int | None] | None) -> NativeStack | None:
        if not registers or not (start := registers[STACK_POINTER]):
            return None
        entries = self._reader.entries()
        # Up to the outermost entry into the interpreter. A span for each page, as the copy stops at an unmapped one.
        limit = start + _STACK_PAGES * _PAGE
        end = max((address + _PAGE for _, address in entries if start <= address), default=limit)
        edges = [start, *range(start - start % _PAGE + _PAGE, min(end, limit) + _PAGE, _PAGE)]
        spans = b"".join(SPAN.pack(low, high - low) for low, high in pairwise(edges))
        return registers, self._objects.memory.gather(spans, edges[-1] - start).tobytes(), entries

    def _sample_event(self, metric: str, weight: float, at: int) -> None:
        began = self._capture.arrived = time.monotonic_ns()
        seen = self._capture.observe(self._task, self._task.schedstat(), None, self._reader.read, True)
        if isinstance(seen, int) or not seen.proof:
            self._reader.give_up()
        # By the time that a late sampler comes, the thread may be anywhere.
        self._add_event(metric, weight, int(self._capture.arrived - at > _LATE), list(self._reader.sites))
        self._watched.excuse(time.monotonic_ns() - began)

    def _add_event(self, metric: str, weight: float, doubt: int, sites: list[Site | None]) -> None:
        event = self._watched.number, self._capture.arrived, metric, weight, doubt, sites, self._reader.labels
        self._batch.events.append(event)
