"""The recorder's side of `--heap`: gives each process that calls a watcher, and writes what they find."""

import time
from collections import deque

from truthprof.model.vocabulary import ALLOC, EARLIER, GC_BLAME
from truthprof.record.compiler import hook_library
from truthprof.record.encoder import Encoder
from truthprof.record.heap_watcher import LEAST_MEAN, Allocated, Changed, Grown, HeapWatcher, News, Scanned
from truthprof.record.options import Options
from truthprof.record.probing import Attendant
from truthprof.record.switchboard import Call, Switchboard
from truthprof.target.code import Site, marker
from truthprof.target.locate import Runtime
from truthprof.target.waiters import runtime_of

#: A process that lives this long without calling has no probe.
_TIME_TO_JOIN = 1.0
_MOST_NOTES = 5


class Heap(Attendant):
    def __init__(self, encoder: Encoder, switchboard: Switchboard, options: Options, attached: int | None) -> None:
        library = hook_library()
        self.plans = {"heap": {"library": str(library)}}
        self._encoder, self._options = encoder, options
        self._watchers: dict[int, HeapWatcher] = {}
        self._news: deque[News] = deque()
        self._written = self._notes = 0
        self._runtime: Runtime | None = None
        self._joined: set[int] = set()
        self._expected: dict[int, float] = {}
        self._attached = attached is not None
        switchboard.handlers["heap"] = self._on_call
        encoder.declare(ALLOC, "bytes", options.heap_mean or LEAST_MEAN)

    def creator_of(self, pid: int, address: int) -> list[Site | None] | None:
        watcher = self._watchers.get(pid)
        block = watcher.blocks.by_address.get(address) if watcher else None
        return block.sites if block else None

    def watch(self, pid: int) -> None:
        self._expected[pid] = time.monotonic()

    def forget(self, pid: int) -> None:
        if time.monotonic() > self._expected.pop(pid, float("inf")) + _TIME_TO_JOIN and pid not in self._joined:
            self._note(self._absence(f"process {pid}"))

    def step(self) -> None:
        encoder = self._encoder
        for _ in range(len(self._news)):
            match self._news.popleft():
                case Allocated(block, pid, tid, at, labels, mean):
                    block.number, self._written = self._written, self._written + 1
                    encoder.block.allocations.append(
                        (*encoder.locate(pid, tid, at, block.sites, labels), block.size, mean)
                    )
                    block.sites = block.sites if self._options.tables else []
                case Changed(block, at, held, touched):
                    encoder.block.changes.append((block.number, encoder.microseconds(at), held, touched))
                case Scanned(None, pid, spent):
                    encoder.declare(GC_BLAME, "seconds")
                    place = encoder.locate(pid, pid, time.monotonic_ns(), [marker(EARLIER)])
                    encoder.add_figure(GC_BLAME, place, spent / 1e9)
                case Scanned(block, _, spent) if block:
                    encoder.block.scans.append((block.number, spent))
                case Grown(pid, at, size):
                    encoder.block.growth.append((pid, encoder.microseconds(at), -1 if size is None else size))
                case str(problem):
                    self._note(problem)

    def finish(self) -> None:
        for watcher in self._watchers.values():
            watcher.close()
        self.step()
        if not self._joined:
            self._note(self._absence("the program"))
            self._expected.clear()
        for pid in list(self._expected):
            self.forget(pid)

    def _on_call(self, call: Call) -> bytes:
        if earlier := self._watchers.get(call.pid):  # It has become another program.
            earlier.close()
        self._runtime = runtime_of(call.pid, self._runtime.address if self._runtime else None)
        watcher = HeapWatcher(call.pid, self._runtime, call.message, self._options, self._news)
        self._watchers = {pid: other for pid, other in self._watchers.items() if other.thread.is_alive()} | {
            call.pid: watcher
        }
        self._joined.add(call.pid)
        return b"+" if watcher.open() else b""

    def _absence(self, who: str) -> str:
        if self._options.invited:
            return f"The heap of {who} was not sampled: it is older than the block, or ignores PYTHONPATH."
        why = (
            "ran no Python meanwhile, or cannot reach us"
            if self._attached
            else "ignores PYTHONPATH, as with -I, -E or -S, or cannot reach us"
        )
        return f"The heap of {who} was not sampled: it {why}."

    def _note(self, problem: str) -> None:
        self._notes += 1
        if self._notes <= _MOST_NOTES:
            self._encoder.block.notes.append(problem)
