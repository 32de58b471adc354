"""Which of a process's threads are visited at each tick, and which are parked until something shows that they ran."""

import contextlib
import time
from collections.abc import Callable
from functools import partial

from truthprof.model.vocabulary import State
from truthprof.record.thread import IDLE_AFTER, WatchedThread
from truthprof.target.procfs import GONE, process_cpu_clock

#: So few idle threads cost less to visit than to park.
_IDLE_THREADS_WATCHED = 4
#: A thread that does this much work unseen while parked is not parked again for a while.
_MISSED_WORK, _PROBATION = 250_000, 5_000_000_000
_WAITING = State.WAITING


class Roster:
    """The process's CPU clock, less what its threads are known to have used, shows whether a parked one has run."""

    def __init__(self, pid: int) -> None:
        #: Both by the id that the process itself sees.
        self.watched: dict[int, WatchedThread] = {}
        self.parked: dict[int, WatchedThread] = {}
        self.process_clock = partial(time.clock_gettime_ns, process_cpu_clock(pid))
        self._probation: dict[int, int] = {}
        self._clock = 0
        #: The process's CPU time that is not that of the watched threads. If it errs, it is too low.
        self._clock_base = 0

    def read_clock(self) -> None:
        """Before the visits, so that they account for no less than it shows."""
        self._clock = self.process_clock()

    def park(self, thread: WatchedThread) -> None:
        thread.report_clocks()
        self.parked[thread.thread.inner_tid] = self.watched.pop(thread.thread.inner_tid)
        self._clock_base += thread.cpu_time

    def unpark(self, tid: int) -> WatchedThread:
        thread = self.watched[tid] = self.parked.pop(tid)
        self._clock_base -= thread.cpu_time
        return thread

    def remove(self, thread: WatchedThread) -> None:
        del self.watched[thread.thread.inner_tid]
        self._clock_base += thread.cpu_time
        self._probation.pop(thread.number, None)

    def count_cpu_time(self, tid: int, at: int) -> None:
        self._clock_base += self.parked[tid].count_cpu_time(at)

    def park_idle_threads(self, now: int) -> None:
        if len(self.watched) <= _IDLE_THREADS_WATCHED:
            return
        idle = [
            thread
            for thread in self.watched.values()
            if thread.idle_ticks >= IDLE_AFTER
            and thread.last
            and thread.last.state is _WAITING
            and self._probation.get(thread.number, 0) < now
        ]
        idle.sort(key=lambda thread: -thread.idle_ticks)
        for thread in idle[:-_IDLE_THREADS_WATCHED]:
            self.park(thread)

    def visit_those_that_ran(self, visit: Callable[[WatchedThread], object], now: int) -> int:
        """Unparks them. Returns how many threads it had to look at."""
        if self._unexplained_cpu() <= 0:
            return 0
        looks = 0
        for tid, thread in reversed(list(self.parked.items())):
            looks += 1
            with contextlib.suppress(*GONE):
                if thread.last and thread.thread.task.schedstat() == thread.last.proof:
                    continue
            before = thread.cpu_time
            visit(self.unpark(tid))
            if thread.cpu_time - before > _MISSED_WORK and tid in self.watched:
                self._probation[thread.number] = now + _PROBATION
            elif thread.last and thread.last.state is _WAITING:
                thread.idle_ticks = IDLE_AFTER  # It only polled.
            if self._unexplained_cpu() <= 0:
                return looks
        self._clock_base += self._unexplained_cpu()  # Threads that have ended used it.
        return looks

    def _unexplained_cpu(self) -> int:
        return self._clock - self._clock_base - sum([thread.cpu_time for thread in self.watched.values()])
