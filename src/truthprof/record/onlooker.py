"""What the recorder watches by itself, since it needs no pause: resident memory, and suspended tasks."""

import contextlib
import os
import random
import time

from truthprof.record.encoder import Encoder
from truthprof.record.messages import Watch
from truthprof.record.schedule import FULL_RATE_FOR
from truthprof.target.memory import ProcessMemory
from truthprof.target.objects import Objects
from truthprof.target.procfs import read_resident
from truthprof.target.tasks import Tasks

_TASKS_AT_ONCE = 12
#: Nanoseconds between looks at least, and the share of a CPU that they may take; each at first and in the long run.
_EARLY, _LASTING = (4_000_000, 0.01), (50_000_000, 0.004)
#: How many times as much they may take at first, where there is a CPU besides the program's.
_WITH_A_SPARE_CPU = 10
_WITHOUT_TASKS, _MEMORY_EVERY = 10_000_000, 20_000_000
#: A change of resident memory by less than this share is not recorded.
_NOTICEABLE = 0.005


class _Process:
    def __init__(self, order: Watch) -> None:
        self.tasks = Tasks(Objects(ProcessMemory(order.pid), order.runtime.layout), order.runtime)
        self.looked_at = time.monotonic_ns()
        self.resident = 0
        #: None while a peak from before the recording may still stand.
        self.peak: int | None = None if order.cpu_counted is None else 0


class Onlooker:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._processes: dict[int, _Process] = {}
        self._began = self._due = self._memory_due = time.monotonic_ns()
        self._cost = 0.0
        self._early = _EARLY[0], _EARLY[1] * (_WITH_A_SPARE_CPU if len(os.sched_getaffinity(0)) > 1 else 1)

    def add(self, order: Watch) -> None:
        self._processes[order.pid] = _Process(order)

    def remove(self, pid: int) -> None:
        if self._processes.pop(pid, None):
            self._encoder.add_resident(pid, time.monotonic_ns(), 0)

    def look(self) -> float:
        """Does what is due. Returns the seconds until the next look."""
        now = time.monotonic_ns()
        if now >= self._due:
            period, budget = self._early if now - self._began < FULL_RATE_FOR else _LASTING
            spent, found = time.thread_time_ns(), False
            with_memory = now >= self._memory_due
            for pid, process in self._processes.items():
                with contextlib.suppress(OSError):
                    if with_memory:
                        self._look_at_memory(pid, process, now)
                    found |= self._look_at_tasks(pid, process)
            self._memory_due = now + _MEMORY_EVERY if with_memory else self._memory_due
            spent = time.thread_time_ns() - spent
            self._cost += (spent - self._cost) / (2 if spent > self._cost else 8)
            # A random gap cannot lock onto periodic work.
            self._due = now + int(2 * random.random() * max(period, _WITHOUT_TASKS * (not found), self._cost / budget))
        return max(self._due - time.monotonic_ns(), 0) / 1e9

    def look_at_tasks(self) -> None:
        """For a caller that keeps its own schedule."""
        for pid, process in self._processes.items():
            with contextlib.suppress(OSError):
                self._look_at_tasks(pid, process)

    def _look_at_memory(self, pid: int, process: _Process, now: int) -> None:
        resident, peak = read_resident(pid)
        if process.peak is not None and peak > max(process.peak, resident) * (1 + _NOTICEABLE):  # Between two looks.
            process.resident = peak
            self._encoder.add_resident(pid, now - 1000, peak)
        process.peak = peak
        if resident and abs(resident - process.resident) > _NOTICEABLE * resident:
            process.resident = resident
            self._encoder.add_resident(pid, now, resident)

    def _look_at_tasks(self, pid: int, process: _Process) -> bool:
        start, process.looked_at = process.looked_at, time.monotonic_ns()
        tasks, stands_for = process.tasks.sample(_TASKS_AT_ONCE)
        for task in tasks:
            self._encoder.add_task(pid, task, start, process.looked_at, stands_for)
        return bool(tasks)
