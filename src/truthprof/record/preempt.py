"""Holds a thread still by taking its CPU. The thread gets no signal and no stop."""

import os
import time

from truthprof.errors import TruthprofError
from truthprof.model.vocabulary import State
from truthprof.record.capture import ATTEMPTS, NUDGE_SECONDS, NUDGES, Read, Sighting, sighting_from
from truthprof.target.task import Task, has_schedstat

#: How well our clock and the scheduler's agree on when a thread left its CPU, in nanoseconds.
_AGREEMENT = 8_000
#: The most that passes from a thread leaving a CPU until we, who took it, read the time.
_SWITCH = 25_000
_UNKNOWN = 1 << 29
_RUNNING, _QUEUED, _WAITING = State.RUNNING, State.QUEUED, State.WAITING


def cannot_preempt(obstacle: str) -> TruthprofError:
    return TruthprofError(f"{obstacle}, so it cannot be sampled by preemption; use --capture stop")


def refuse_real_time(task: Task) -> None:
    if task.placement()[2]:
        raise cannot_preempt(f"thread {task.tid} has real-time priority")


def _unexplained(last: Sighting, seen: Sighting) -> int:
    """The time between two sightings on one CPU for which the thread neither ran nor queued."""
    if last.cpu != seen.cpu:
        return _UNKNOWN
    return abs(seen.held_at - last.held_at - seen.cpu_time + last.cpu_time - seen.queue_time + last.queue_time)


class Preemption:
    """A thread stood still if it was asleep or on our CPU, between two equal readings of its schedstat.

    The order matters: asked before the first reading, the thread could start up elsewhere unseen.
    """

    def __init__(self) -> None:
        if not has_schedstat():
            raise cannot_preempt("this kernel keeps no /proc/PID/schedstat for the program")
        self.cpu = -1
        self.arrived = self.detained = 0
        self.tells_queued = os.access("/proc/self/sched", os.R_OK)
        self._own_task = Task(os.getpid(), os.getpid())

    def took_over(self, schedstat: bytes, last: Sighting, leeway: int) -> Sighting | None:
        """One reading proves it: had the thread got a CPU since we took this one, that would be a second turn."""
        cpu_time, queue_time, turns = map(int, schedstat.split())
        seen = Sighting(_RUNNING, schedstat, cpu_time, queue_time, turns, self.cpu, self.arrived)
        return seen if turns == last.turns + 1 and _unexplained(last, seen) <= _AGREEMENT + leeway else None

    def observe(self, task: Task, schedstat: bytes, last: Sighting | None, read: Read, follow: bool) -> Sighting | int:
        nudges = 0
        for _ in range(ATTEMPTS):
            seen = sighting_from(schedstat, _RUNNING, self.cpu, self.arrived)
            # If running and queueing account for all its time up to our arrival, it is we who took its CPU.
            # That is the usual case, and spares the dearer question of where the thread is.
            unexplained = _unexplained(last, seen) if last and last.state is _RUNNING else _UNKNOWN
            if unexplained > _AGREEMENT:
                runnable, cpu, real_time = task.placement()
                if not runnable:
                    seen.state = _WAITING
                elif cpu != self.cpu:
                    if not follow:
                        return cpu
                    if real_time:
                        refuse_real_time(task)
                    self._move_to(cpu)
                    schedstat = task.schedstat()
                    continue
                elif unexplained > _SWITCH and self.tells_queued and not self._took_cpu_from(task):
                    seen.state = _QUEUED
            whole = read(self.arrived)
            before, schedstat = schedstat, task.schedstat()
            if schedstat != before:
                last = None
            elif whole or seen.state is _WAITING or nudges == NUDGES:
                seen.nudges = nudges
                return seen
            else:
                nudges += 1
                time.sleep(NUDGE_SECONDS * nudges)
                self.arrived = time.monotonic_ns()
                schedstat = task.schedstat()
        return sighting_from(schedstat, _RUNNING, -1, self.arrived, still=False)

    def _move_to(self, cpu: int) -> None:
        try:
            os.sched_setaffinity(0, (cpu,))
        except OSError:
            raise cannot_preempt(f"it runs on CPU {cpu}, which truthprof's cpuset lacks") from None
        self.cpu, self.arrived = cpu, time.monotonic_ns()

    def _took_cpu_from(self, task: Task) -> bool:
        time.thread_time_ns()  # This brings our own entry up to date. Else threads that left earlier would pass too.
        left_ago = self._own_task.last_on_cpu() - task.last_on_cpu()
        return -_SWITCH < left_ago < time.monotonic_ns() - self.arrived + _SWITCH
