"""Serves one process's allocator hook, in a thread that sleeps until the hook rings."""

import contextlib
import ctypes
import math
import mmap
import os
import platform
import threading
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from truthprof.probe import desk
from truthprof.record.blocks import Blocks, SampledBlock
from truthprof.record.garbage import Garbage
from truthprof.record.options import Options
from truthprof.record.pace import ADAPTING, CHOSEN, Pace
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
_NOTICEABLE = 0.005
_FUTEX, _WAIT, _WAKE = {"aarch64": 98}.get(platform.machine(), 202), 0, 1
# Only the sleep lets go of the GIL.
_sleeping_call, _quick_call = ctypes.CDLL(None).syscall, ctypes.PyDLL(None).syscall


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


class Desk:
    def __init__(self, pid: int, runtime: Runtime, greeting: bytes, options: Options, news: deque[News]) -> None:
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.pid, self._runtime, self._news = pid, runtime, news
        descriptor, *self._hook = desk.GREETING.unpack(greeting)
        with Path(f"/proc/{pid}/fd/{descriptor}").open("r+b") as file:
            self._shared = memoryview(mmap.mmap(file.fileno(), desk.SIZE))
        self._words, self._longs = self._shared.cast("I"), self._shared.cast("Q")
        start = ctypes.addressof(ctypes.c_char.from_buffer(self._shared))
        self._posted, self._answered = (ctypes.c_void_p(start + 4 * place) for place in (desk.POSTED, desk.ANSWERED))
        self._pages = Pages(pid)
        self.blocks = Blocks(self._pages, lambda block, at: news.append(Changed(block, at, block.held, block.touched)))
        self._pace = Pace(options.heap_mean or LEAST_MEAN, CHOSEN if options.heap_mean else ADAPTING)
        self._baseline, self._peak = read_anonymous(pid)
        self._growth = self._most_growth = self._waited = self._poll_at = 0
        self._cpus, self._cpu, self._last_cpu = os.sched_getaffinity(0), -1, -1
        self._nap = (ctypes.c_long * 2)(0, _POLL_EVERY)
        self._ending = self._serving = False
        self._prepared = threading.Event()

    def open(self) -> bool:
        """Returns once the process's libraries lead to the hook."""
        self.thread.start()
        self._prepared.wait()
        return self._serving

    def close(self) -> None:
        self._ending = True
        _quick_call(_FUTEX, self._posted, _WAKE, 1)
        self.thread.join()

    def _run(self) -> None:
        try:
            self._prepare()
            self._serve()
        except (ProcessLookupError, FileNotFoundError):
            pass
        except (OSError, Unreadable) as error:
            self._news.append(
                f"cannot sample the heap of process {self.pid}: {error or 'its libraries are unreadable'}"
            )
        finally:
            self._words[desk.CLOSED] = True
            _quick_call(_FUTEX, self._answered, _WAKE, 1 << 30)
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
        self._words[desk.RECORDER] = 0 if waiters.nested else os.getpid()
        self._set_mean(time.monotonic_ns())
        self._serving = True
        self._prepared.set()

    def _serve(self) -> None:
        words, answered = self._words, 0
        while True:
            _sleeping_call(_FUTEX, self._posted, _WAIT, ctypes.c_uint(answered), self._nap)
            now = time.monotonic_ns()
            due = now >= self._poll_at
            # Asked first, so that what it posted before its end is still read.
            last_round = self._ending or words[desk.CLOSED] or (due and not self._pages.exist())
            posted = words[desk.POSTED]
            for number in range(answered, answered + min((posted - answered) & 0xFFFFFFFF, desk.RING)):
                place = desk.RING_START + number % desk.RING * desk.MESSAGE.size
                if not self._handle(*desk.MESSAGE.unpack_from(self._shared, place)):
                    return
            self._set_mean(now)
            words[desk.ANSWERED] = answered = posted
            _quick_call(_FUTEX, self._answered, _WAKE, 1 << 30)
            if due or last_round:
                self._poll(now, math.inf if last_round else 0)
                self._set_mean(now)
            if last_round:
                if words[desk.CLOSED]:
                    self._news.append(
                        f"process {self.pid} gave up waiting for the recorder; its heap figures end there"
                    )
                return
            self._keep_off(words[desk.CPU])

    def _handle(self, kind: int, tid: int, at: int, address: int, size: int, mean: int, state: int) -> bool:
        """False at the last message."""
        if kind <= desk.REMAPPED:
            if mean and size and (kind != desk.REMAPPED or self._is_anonymous(address)):
                self._add(kind, tid, at, address, size, mean, state)
        elif kind == desk.FREED:
            if tid:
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
        return kind != desk.LEAVING

    def _add(self, kind: int, tid: int, at: int, address: int, size: int, mean: int, state: int) -> None:
        sites, labels = list[Site | None]([UNREAD_SITE]), ""
        if not self._words[desk.CLOSED]:  # Else the thread has gone on.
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
        before, self._waited = self._waited, max(self._longs[desk.WAITED], self._waited)
        coarsest = self._most_growth / _FEWEST_SAMPLES if self._most_growth > _SMALL_HEAP else _COARSEST
        mean = int(self._pace.charge(self._waited - before, now, coarsest))
        crowding = max(len(self.blocks) - _MANY_BLOCKS, 0) // _LOT
        self._longs[desk.MEAN] = min(mean << crowding, _LARGEST_MEAN)

    def _poll(self, now: int, allowance: float) -> None:
        self._nap[1] = _POLL_SOON if self._longs[desk.MEAN] > _HIGH_MEAN else _POLL_EVERY
        self._poll_at = now + self._nap[1]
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

    def _keep_off(self, cpu: int) -> None:
        """On the caller's CPU, our polls would take its time, and each side would find its caches cold."""
        if cpu == self._last_cpu != self._cpu:
            self._cpu = cpu
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, self._cpus - {cpu} or self._cpus)
        self._last_cpu = cpu
