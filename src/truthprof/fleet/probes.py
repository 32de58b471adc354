"""Hears the probes of an agent's processes: their own events, and the heaps that they offer."""

import contextlib
import random
import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from truthprof.fleet.census import Member
from truthprof.fleet.window import Window
from truthprof.model.profile import CELLS
from truthprof.model.vocabulary import ALLOC, EARLIER, GC_BLAME, LIVE
from truthprof.probe.line import agent_address
from truthprof.record.blocks import SampledBlock
from truthprof.record.events import Events
from truthprof.record.heap_watcher import LEAST_MEAN, Allocated, Changed, Grown, HeapWatcher, News, Scanned
from truthprof.record.kernel import libc
from truthprof.record.options import Options
from truthprof.record.switchboard import Call, Handler, Switchboard
from truthprof.target.code import Site, marker
from truthprof.target.procfs import namespace_ids
from truthprof.target.waiters import runtime_of


@dataclass
class _Held:
    pid: int
    tid: int
    labels: str
    cell: int
    size: int
    #: Since when it has had that size in this window, and its bytes times nanoseconds before that.
    since: int
    area: int = 0

    def resize(self, size: int, at: int) -> None:
        self.area += self.size * max(at - self.since, 0)
        self.size, self.since = size, max(at, self.since)


class Probes:
    def __init__(
        self, members: Mapping[int, Member], window: Window, options: Options, complain: Callable[[str], None]
    ) -> None:
        self._members, self._window, self._options, self._complain = members, window, options, complain
        self._switchboard = Switchboard(options.priority)
        self._events = Events(window.encoder, self._switchboard, options.budget)
        handlers = self._switchboard.handlers
        handlers |= {"event": self._for_members(handlers["event"]), "heap": self._for_members(self._on_heap)}
        self._watchers: dict[int, HeapWatcher] = {}
        self._news: deque[News] = deque()
        self._held: dict[SampledBlock, _Held] = {}
        self._switchboard.start()

    def add(self, member: Member) -> None:
        with contextlib.suppress(OSError):
            folder = Path(f"/proc/{member.pid}/ns")
            address = agent_address((folder / "pid").stat().st_ino, namespace_ids(member.pid)[-1])
            if (folder / "net").samefile("/proc/self/ns/net"):
                self._switchboard.listen(member.pid, address)
                return
            with (folder / "net").open("rb") as network:
                # An address belongs to a network namespace. A thread enters that, if it may, and then ends.
                def listen() -> None:
                    if not libc.setns(network.fileno(), 0):
                        self._switchboard.listen(member.pid, address)

                (visitor := threading.Thread(target=listen)).start()
                visitor.join()

    def remove(self, member: Member) -> None:
        self._switchboard.hang_up(member.pid)
        if watcher := self._watchers.pop(member.pid, None):
            watcher.close()

    def step(self) -> None:
        self._events.step()
        for _ in range(len(self._news)):
            match self._news.popleft():
                case Allocated(block, pid, tid, at, labels, _):
                    self._held[block] = held = _Held(pid, tid, labels, random.randrange(CELLS), block.size, at)
                    self._add_figure(ALLOC, held, block.sites, block.size * block.scale, 1 / block.scale)
                case Changed(block, at, size, _) if block in self._held:
                    self._held[block].resize(size, at)
                case Scanned(None, pid, spent):
                    self._add_figure(GC_BLAME, _Held(pid, pid, "", 0, 0, 0), [marker(EARLIER)], spent / 1e9, 1)
                case Scanned(block, pid, spent) if block:
                    held = self._held.get(block) or _Held(pid, pid, "", 0, 0, 0)
                    self._add_figure(GC_BLAME, held, block.sites, spent / 1e9, 1 / block.scale)
                case Grown(pid, at, None):
                    for held in self._held.values():
                        if held.pid == pid and held.since <= at:
                            held.resize(0, at)
                case str(problem):
                    self._complain(problem)

    def end_window(self, at: int, following: Window) -> None:
        self.step()
        for block, held in self._held.items():
            held.resize(held.size, at)
            if held.area:
                mean, held.area = held.area / (at - self._window.began), 0
                self._add_figure(LIVE, held, block.sites, mean * block.scale, 1 / block.scale)
                self._window.live_cells.append(held.cell)
        self._held = {block: held for block, held in self._held.items() if held.size}
        self._window, self._events.encoder = following, following.encoder

    def close(self) -> None:
        self._switchboard.close()
        for watcher in self._watchers.values():
            watcher.close()

    def _add_figure(self, metric: str, held: _Held, sites: list[Site | None], weight: float, chance: float) -> None:
        encoder = self._window.encoder
        encoder.declare(metric, *(("seconds", 0) if metric == GC_BLAME else ("bytes", LEAST_MEAN)))
        encoder.declare(ALLOC, "bytes", LEAST_MEAN)
        encoder.add_figure(
            metric, encoder.locate(held.pid, held.tid, self._window.began, sites, held.labels), weight, chance
        )

    def _for_members(self, handler: Handler) -> Handler:
        def answer(call: Call) -> bytes:
            if not (member := self._members.get(call.pid)):
                return b""
            member.probed = True
            return handler(call)

        return answer

    def _on_heap(self, call: Call) -> bytes:
        if earlier := self._watchers.pop(call.pid, None):
            earlier.close()
        runtime = runtime_of(call.pid)
        self._watchers[call.pid] = watcher = HeapWatcher(call.pid, runtime, call.message, self._options, self._news)
        return b"+" if watcher.open() else b""
