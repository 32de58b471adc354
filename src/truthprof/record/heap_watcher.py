"""Follows one process's heap, in a thread that sleeps until its allocator hook rings."""

import contextlib
import math
import mmap
import os
import threading
import time
from collections import deque
from typing import NamedTuple

from truthprof.probe import desk
from truthprof.record.blocks import Blocks, SampledBlock
from truthprof.record.desk import Desk, Message
from truthprof.record.garbage import Garbage
from truthprof.record.options import Options
from truthprof.record.pace import Pace, budget_for
from truthprof.target.code import UNREAD_SITE, Site
from truthprof.target.linkage import Linkage
from truthprof.target.locate import Runtime
from truthprof.target.memory import Unreadable
from truthprof.target.pages import Pages
from truthprof.target.procfs import read_anonymous, read_mappings
from truthprof.target.scanning import Scanning
from truthprof.target.waiters import Waiters

LEAST_MEAN, _COARSEST, _LARGEST_MEAN = 1 << 17, 1 << 23, 1 << 40
#: Beyond so many live samples, each further lot doubles the mean. So the hook's table never fills.
_MANY_BLOCKS, _LOT = 60_000, 10_000
#: Samples say most while the heap is growing. Each time that it grows by a factor of e, they may take this much longer.
_FOR_GROWTH, _SMALL_HEAP = 30e6, 32e6
#: While the mean is high, a heap that starts to grow must be noticed soon.
_POLL_EVERY, _POLL_SOON, _HIGH_MEAN = 40_000_000, 10_000_000, 1 << 21
#: A heap that is not small is worth about this many samples.
_FEWEST_SAMPLES = 256
_POLL_SELDOM = 500_000_000
_NOTICEABLE = 0.005


class Allocated(NamedTuple):
    block: SampledBlock
    pid: int
    tid: int
    at: int
    labels: str
    mean: int


class Changed(NamedTuple):
    block: SampledBlock
    at: int
    held: int
    touched: int


class Scanned(NamedTuple):
    """With no block, the time went to objects that were not sampled."""

    block: SampledBlock | None
    pid: int
    time: int


class Grown(NamedTuple):
    """The kernel's figure for what a process has gained. It is None at the process's end."""

    pid: int
    at: int
    size: int | None


News = Allocated | Changed | Scanned | Grown | str


class HeapWatcher:
    def __init__(self, pid: int, runtime: Runtime, greeting: bytes, options: Options, news: deque[News]) -> None:
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.pid, self._runtime, self._news = pid, runtime, news
        descriptor, *self._hook = desk.GREETING.unpack(greeting)
        self._desk = Desk(pid, descriptor)
        self._pages = Pages(pid)
        self.blocks = Blocks(self._pages, lambda block, at: news.append(Changed(block, at, block.held, block.touched)))
        self._pace = Pace(options.heap_mean or LEAST_MEAN, budget_for(bool(options.heap_mean), options.budget))
        #: An agent keeps to its budget whatever the heap does, and needs no peaks.
        self._frugal = bool(options.budget)
        self._baseline, self._peak = read_anonymous(pid)
        self._growth = self._most_growth = self._waited = self._poll_at = 0
        self._poll_every = _POLL_EVERY
        self._ending = self._serving = False
        self._prepared = threading.Event()

    def open(self) -> bool:
        """Returns once the process's libraries lead to the hook."""
        self.thread.start()
        self._prepared.wait()
        return self._serving

    def close(self) -> None:
        self._ending = True
        self._desk.ring()
        self.thread.join()

    def _run(self) -> None:
        try:
            self._prepare()
            self._serve()
        except (ProcessLookupError, FileNotFoundError):
            pass
        except (OSError, Unreadable) as error:
            self._news.append(
                f"cannot sample the heap of process {self.pid}: {str(error) or 'its libraries are unreadable'}"
            )
        finally:
            self._desk.close()
            self._prepared.set()
            if self._serving:
                self._garbage.finish()
            self._news.append(Grown(self.pid, time.monotonic_ns(), None))
            self._pages.close()

    def _prepare(self) -> None:
        self._waiters = waiters = Waiters(self.pid, self._runtime)
        self._linkage = Linkage(self.pid, waiters.objects.memory, *self._hook)
        self._linkage.update()
        self._garbage = Garbage(
            Scanning(waiters.objects),
            not self._runtime.layout.free_threaded,
            self._baseline,
            lambda block, spent: self._news.append(Scanned(block, self.pid, spent)),
        )
        self._desk.introduce(0 if waiters.nested else os.getpid())
        self._set_mean(time.monotonic_ns())
        self._serving = True
        self._prepared.set()

    def _serve(self) -> None:
        last_round = False
        while not last_round:
            self._desk.sleep(self._poll_every)
            now = time.monotonic_ns()
            due = now >= self._poll_at
            # Asked first, so that what it posted before its end is still read.
            last_round = self._ending or self._desk.closed or (due and not self._pages.exist())
            for message in self._desk.take():
                self._handle(message)
                if message.kind == desk.LEAVING:
                    return
            self._set_mean(now)
            self._desk.answer()
            if due or last_round:
                self._poll(now, math.inf if last_round else 0)
        if self._desk.closed:
            self._news.append(f"process {self.pid} gave up waiting for the recorder; its heap figures end there")

    def _handle(self, message: Message) -> None:
        kind, tid, at, address, size, mean, _ = message
        if kind <= desk.REMAPPED:
            if mean and size and (kind != desk.REMAPPED or self._is_anonymous(address)):
                self._add(message)
        elif kind == desk.FREED:
            if tid and not self._frugal:
                self._note_growth(at)
            if block := self.blocks.free(address, at):
                self._garbage.remove(block)
        elif kind == desk.COLLECTING:
            with contextlib.suppress(OSError):
                self._garbage.begin(size, at)
            if tid:
                self._garbage.excuse(time.monotonic_ns())
        elif kind == desk.COLLECTED:
            self._garbage.end(at)
        elif kind == desk.UNMAPPED:
            self.blocks.unmap(address, -size // mmap.PAGESIZE * -mmap.PAGESIZE, at)
        elif kind == desk.LINKED:
            self._linkage.update()
            self._waited += time.monotonic_ns() - at  # A larger mean would not make it cheaper.
        else:
            self._poll(at, math.inf)

    def _add(self, message: Message) -> None:
        kind, tid, at, address, size, mean, state = message
        sites, labels = list[Site | None]([UNREAD_SITE]), ""
        if not self._desk.closed:  # Else the thread has gone on.
            with contextlib.suppress(ProcessLookupError):
                tid, sites, labels = self._waiters.read(tid, state)
        block = SampledBlock(address, size, mean, sites)
        self._news.append(Allocated(block, self.pid, tid, at, labels, mean))
        self.blocks.add(block, kind >= desk.MAPPED, at)
        if kind == desk.PYTHON:
            self._garbage.add(block)

    def _is_anonymous(self, address: int) -> bool:
        found = (mapping.path for mapping in read_mappings(self.pid) if mapping.start <= address < mapping.end)
        return not (path := next(found, "/")).startswith("/") or path.startswith("/dev/zero")

    def _set_mean(self, now: int) -> None:
        before, self._waited = self._waited, max(self._desk.waited, self._waited)
        coarsest = self._most_growth / _FEWEST_SAMPLES if self._most_growth > _SMALL_HEAP else _COARSEST
        mean = int(self._pace.charge(self._waited - before, now, math.inf if self._frugal else coarsest))
        crowding = max(len(self.blocks) - _MANY_BLOCKS, 0) // _LOT
        self._desk.set_mean(min(mean << crowding, _LARGEST_MEAN))
        self._poll_every = _POLL_SELDOM if self._frugal else _POLL_SOON if mean > _HIGH_MEAN else _POLL_EVERY

    def _poll(self, now: int, allowance: float) -> None:
        self._poll_at = now + self._poll_every
        if not self._frugal:
            self.blocks.look(now, allowance)
            self._note_growth(now)

    def _note_growth(self, at: int) -> None:
        with contextlib.suppress(OSError):
            size, peak = read_anonymous(self.pid)
            # A new peak may have come and gone between two looks.
            growth, self._peak = max(peak if peak > self._peak else size, size) - self._baseline, max(peak, self._peak)
            if growth > self._most_growth:
                self._pace.grant(_FOR_GROWTH * math.log((_SMALL_HEAP + growth) / (_SMALL_HEAP + self._most_growth)))
                self._most_growth = growth
            if size and abs(growth - self._growth) > _NOTICEABLE * abs(growth):
                self._growth = growth
                self._news.append(Grown(self.pid, at, max(growth, 0)))
