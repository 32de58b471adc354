"""The sampler's loop. All that it does takes the program's time, so it leaves what it can to the recorder."""

import itertools
import random
import time
from collections.abc import Callable

from truthprof.errors import TruthprofError
from truthprof.model.vocabulary import State
from truthprof.record.capture import Capture
from truthprof.record.counters import CountingTimers, available_counters
from truthprof.record.extras import Wishes
from truthprof.record.messages import Batch, Delivery, Dropped, Forward, Link, Order, Stop, Watch
from truthprof.record.options import Options
from truthprof.record.preempt import refuse_real_time
from truthprof.record.process import Elsewhere, WatchedProcess
from truthprof.record.registers import Method
from truthprof.record.schedule import Schedule, Tick, choose_period
from truthprof.record.streak import follow_streak
from truthprof.record.timers import KernelTimers
from truthprof.target.access import describe_failure
from truthprof.target.threadstates import RuntimeLost

_DELIVER_EVERY = 200_000_000
#: The timer's interrupt, which is charged to the thread that it lands on, not to us.
INTERRUPT_COST = 10_000
#: The recorder's, which it must keep up with. It is reckoned at a third, since it falls on another CPU.
_UNWINDING_COST = 100_000
#: Time in the run queue, for each unit of time on a CPU.
_CONTENDED = 0.1
#: The heap's samples need most of the budget.
_PERIOD_BESIDE_HEAP = 20_000_000
_PROCESS_FAILURES = (OSError, RuntimeLost, TruthprofError)


class Sampler:
    def __init__(
        self, link: Link, capture: Capture, options: Options, native: Method | None, forward: Callable[[Forward], None]
    ) -> None:
        self._link, self._capture, self._options, self._forward = link, capture, options, forward
        self._processes: list[WatchedProcess] = []
        self._batch = Batch(*([] for _ in Batch._fields))
        self._numbers = itertools.count()
        self._dropped: list[Dropped] = []
        timers = CountingTimers() if options.counters else None
        self._wishes = Wishes(options, native, available_counters()[0] if timers else [], timers)
        self._schedule = Schedule(timers or KernelTimers(), random.random, self._period(0, 0))
        self._began = self._until = time.monotonic_ns()
        self._deliver_at = 0
        self._ticks = self._moves = 0
        self._own_cpu = time.thread_time_ns()
        self._cost = 0.0

    def serve(self) -> None:
        """Sample and take orders until the recorder hangs up, which raises EOFError or ConnectionError."""
        doorbell = self._link.doorbell
        while True:
            if not self._processes:
                self._obey(self._link.sampler_end.recv())
                self._schedule.restart()
                self._own_cpu = time.thread_time_ns()
            elif doorbell[0]:
                doorbell[0] = 0
                while self._link.sampler_end.poll():
                    self._obey(self._link.sampler_end.recv())
            else:
                self._sample((self._schedule.settled and self._streak()) or self._schedule.wait())

    def _streak(self) -> Tick | None:
        """Takes what samples it can the cheap way. Returns the tick that it was left with, if any."""
        if len(self._processes) > 1 or not (runner := self._processes[0].lone_runner()):
            return None
        ticks, due = follow_streak(*runner, self._capture, self._schedule, self._link.doorbell)
        self._ticks, self._until = self._ticks + len(ticks), ticks[-1].end if ticks else self._until
        return due

    def _sample(self, tick: Tick) -> None:
        self._capture.arrived, woke_on = tick.woke, self._capture.cpu
        elsewhere: Elsewhere = []
        processes = tuple(self._processes)
        for process in processes:
            try:
                process.visit(tick, elsewhere)
            except _PROCESS_FAILURES as failure:
                self._drop(process, failure, tick.start)
        if elsewhere:
            self._follow(elsewhere, tick)
        for process in tuple(self._processes):
            try:
                process.review(tick)
            except _PROCESS_FAILURES as failure:
                self._drop(process, failure, tick.start)
        self._until = tick.end
        self._ticks += 1
        self._moves += bool(elsewhere) or self._capture.cpu != woke_on
        if tick.end >= self._deliver_at or self._dropped:
            self._report(tick)

    def _follow(self, elsewhere: Elsewhere, tick: Tick) -> None:
        """Go to each other CPU once."""
        for _, _, process, thread in sorted(elsewhere):
            if process in self._processes:
                try:
                    process.visit_thread(thread, tick, True)
                except _PROCESS_FAILURES as failure:
                    self._drop(process, failure, tick.start)

    def _report(self, tick: Tick) -> None:
        for process in tuple(self._processes):
            try:
                process.report(tick)
                if tick.late > _DELIVER_EVERY and self._options.capture == "preempt":
                    for thread in process.watched.values():  # One that we share a CPU with may outrank us.
                        refuse_real_time(thread.thread.task)
            except _PROCESS_FAILURES as failure:
                self._drop(process, failure, tick.end)
        self._adjust_schedule(tick)
        self._deliver_at = tick.end + _DELIVER_EVERY
        self._deliver()

    def _adjust_schedule(self, tick: Tick) -> None:
        before, self._own_cpu = self._own_cpu, time.thread_time_ns()
        spent, self._capture.detained = max(self._own_cpu - before, self._capture.detained), 0
        # Threads that run side by side share the cost of a tick.
        running = [sample[3] for sample in self._batch.samples].count(State.RUNNING)
        # Where many threads start at each tick, fewer ticks would not make finding them any cheaper.
        cost = spent / max(self._ticks, running, len(self._batch.threads)) + INTERRUPT_COST
        cost += _UNWINDING_COST * self._options.native
        if self._deliver_at:  # The first tick finds every thread and all their code, and is no guide.
            # Once ticks are dear they are few, so a fall must be believed soon.
            self._cost += (cost - self._cost) * min(1, self._ticks / (20 if cost > self._cost / 2 else 3))
        self._schedule.settled = bool(self._deliver_at) and not self._moves
        self._ticks = self._moves = 0
        self._schedule.period = self._period(tick.end - self._began, self._cost)
        queued, on_cpu = (sum(clock[column] for clock in self._batch.clocks) for column in (3, 1))
        self._schedule.contended = queued > _CONTENDED * on_cpu

    def _period(self, elapsed: int, cost: float) -> int:
        rate = self._options.rate
        return max(choose_period(rate, elapsed, cost), _PERIOD_BESIDE_HEAP * (self._options.samples_heap and not rate))

    def _deliver(self) -> None:
        self._link.sampler_end.send(Delivery(self._batch, self._until, self._capture.cpu))
        for column in self._batch:
            column.clear()
        while self._dropped:
            self._link.sampler_end.send(self._dropped.pop())

    def _obey(self, order: Order) -> None:
        match order:
            case Watch():
                try:
                    self._processes.append(
                        WatchedProcess(order, self._capture, self._batch, self._numbers, self._wishes)
                    )
                except OSError as failure:
                    problem = describe_failure(order.pid, failure)
                    self._link.sampler_end.send(Dropped(order.pid, order.cpu_counted or 0, problem))
            case Forward():
                self._forward(order)
            case Stop():
                self._finish()
                self._link.sampler_end.send(order)

    def _finish(self) -> None:
        while self._processes:
            self._processes.pop().finish(self._until)
        self._deliver()

    def _drop(self, process: WatchedProcess, failure: Exception, at: int) -> None:
        process.finish(at)
        self._processes.remove(process)
        self._dropped.append(Dropped(process.pid, process.cpu_counted, describe_failure(process.pid, failure)))
