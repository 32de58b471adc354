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
from truthprof.target.tasks import Suspended, Tasks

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
        #: The tasks that the last look found.
        self.found: list[Suspended] = []
        self.resident = 0
        #: None while a peak from before the recording may still stand.
        self.peak: int | None = None if order.cpu_counted is None else 0


class Onlooker:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._processes: dict[int, _Process] = {}
        self._began = self._due = self._memory_due = time.monotonic_ns()
        #: The stretch of time that the next look stands for.
        self._from = self._until = self._began
        self._cost, self._last_cost = 0.0, 0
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
            with_memory, until = now >= self._memory_due, max(self._until, now)
            half_missed = (until - self._until) // 2
            for pid, process in self._processes.items():
                if half_missed:  # What came before is as good a guide to that time as what comes after.
                    self._add_tasks(pid, self._until + half_missed, half_missed)
                with contextlib.suppress(OSError):
                    if with_memory:
                        self._look_at_memory(pid, process, now)
                    found |= self._look_at_tasks(pid, now, until - self._from - half_missed)
            self._memory_due = now + _MEMORY_EVERY if with_memory else self._memory_due
            # One dear look, as the first to find tasks is, says nothing about the next.
            before, self._last_cost = self._last_cost, time.thread_time_ns() - spent
            spent = min(before, self._last_cost)
            self._cost += (spent - self._cost) / (2 if spent > self._cost else 8)
            # Looks grow rarer when they find tasks. That biases nothing only because each stretch is fixed beforehand,
            # and its look comes at a random instant of it.
            length = int(max(period, _WITHOUT_TASKS * (not found), self._cost / budget))
            self._from, self._due, self._until = until, until + random.randrange(length), until + length
        return max(self._due - time.monotonic_ns(), 0) / 1e9

    def look_at_tasks(self) -> None:
        """For a caller that keeps its own schedule, which must not depend on what is found."""
        for pid, process in self._processes.items():
            before, process.looked_at = process.looked_at, time.monotonic_ns()
            with contextlib.suppress(OSError):
                self._look_at_tasks(pid, process.looked_at, process.looked_at - before)

    def _look_at_memory(self, pid: int, process: _Process, now: int) -> None:
        resident, peak = read_resident(pid)
        if process.peak is not None and peak > max(process.peak, resident) * (1 + _NOTICEABLE):  # Between two looks.
            process.resident = peak
            self._encoder.add_resident(pid, now - 1000, peak)
        process.peak = peak
        if resident and abs(resident - process.resident) > _NOTICEABLE * resident:
            process.resident = resident
            self._encoder.add_resident(pid, now, resident)

    def _look_at_tasks(self, pid: int, now: int, length: int) -> bool:
        process = self._processes[pid]
        process.found = process.tasks.sample(_TASKS_AT_ONCE)
        self._add_tasks(pid, now, length)
        return bool(process.found)

    def _add_tasks(self, pid: int, end: int, length: int) -> None:
        for task in self._processes[pid].found:
            self._encoder.add_task(pid, task, max(end - length, self._began), end)
