"""Decides which of a process's threads need a visit at each tick."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

from truthprof.model.vocabulary import State
from truthprof.record.capture import Capture
from truthprof.record.contention import Contention
from truthprof.record.crowd import READING, Crowd
from truthprof.record.extras import Wishes
from truthprof.record.messages import Batch, Watch
from truthprof.record.roster import Roster
from truthprof.record.schedule import Tick
from truthprof.record.thread import IDLE_AFTER, Setting, WatchedThread
from truthprof.target.code import UNREAD_SITE
from truthprof.target.process import PythonProcess, Thread
from truthprof.target.procfs import GONE
from truthprof.target.threadstates import RuntimeLost

_TIDY_EVERY = 16
_RESCAN_EVERY, _RESCAN_FOR_EACH_THREAD = 1_000_000_000, 10_000_000
_TICKS_TO_FIND_MAIN_STATE = 50
_TRIES_TO_NAME, _TRIES_TO_MEET_HOLDER = 8, 3
_RUNNING = State.RUNNING

Elsewhere = list[tuple[int, int, "WatchedProcess", WatchedThread]]


class WatchedProcess:
    """Idle threads are parked: not visited until the GIL or the process's CPU clock shows that one has run."""

    def __init__(self, order: Watch, capture: Capture, batch: Batch, numbers: Iterator[int], wishes: Wishes) -> None:
        self.pid = order.pid
        self.cpu_counted = order.cpu_counted or 0
        self.target = PythonProcess(order.pid, order.runtime)
        self._roster, self._crowd = Roster(order.pid), Crowd()
        self.watched, self._parked = self._roster.watched, self._roster.parked
        self._batch, self._numbers = batch, numbers
        self._contention = Contention(order.pid, self.target.locks, batch)
        self._setting = Setting(self.target, capture, batch, self._contention, wishes)
        self._past_counts = order.cpu_counted is not None
        self._ticks = 0
        self._rescan_at = self._tidy_at = 0
        self._names: dict[int, str] = {}

    def visit(self, tick: Tick, elsewhere: Elsewhere) -> None:
        """Sample the threads that we need not move for, and list the others."""
        if len(self.target.threads) != 1:
            self._catch_up(tick)
            if self._crowd.present:  # The others take so long that it would be late after them.
                self._visit_gil_holders(tick)
            elif self._parked:
                self._wake_gil_holders(tick)
                self._roster.read_clock()
        for thread in tuple(self.watched.values()):
            if not thread.sampled_in(tick) and (cpu := self.visit_thread(thread, tick, False)) is not None:
                elsewhere.append((cpu, thread.number, self, thread))

    def visit_thread(self, thread: WatchedThread, tick: Tick, follow: bool) -> int | None:
        before = thread.last
        try:
            cpu = thread.visit(tick, follow)
        except GONE:
            thread.slipped_away(tick)
            self._end(thread, tick.start, tick.previous_pause)
            return None
        if (last := thread.last) and last.state is not _RUNNING:
            self._crowd.work += 1 if last is before or not before else READING
        if thread.number not in self._names and cpu is None:
            self._name(thread)
        return cpu

    def review(self, tick: Tick) -> None:
        """Sample the threads that this tick's visits show to be new or awake."""
        self._ticks += 1
        if self.target.labels.variable:  # At every tick, since the mailbox ends with its process.
            self._collect_messages()
        outdated = False
        for thread in self.watched.values():
            reader = thread.thread.reader
            if reader.stale or (
                # A forked child's state names its parent's thread for a moment.
                not reader.states
                and self._ticks < _TICKS_TO_FIND_MAIN_STATE
                and thread.thread.inner_tid == self.target.main_tid
            ):
                if reader.stale:
                    self.target.states.forget(reader.stale)
                reader.stale = None
                self.target.states.rescan()
                outdated = True
            elif len(self.target.threads) == 1:
                # A thread that C code has started makes its own state, maybe once this one is asleep and unread.
                outdated |= reader.has_younger or not reader.states or 0 < thread.idle_ticks < _TIDY_EVERY
        if self._parked or len(self.watched) > 1:
            self._review_others(tick)
        if tick.end >= self._tidy_at:
            self._tidy_at = tick.end + _TIDY_EVERY * (tick.end - tick.start)
            outdated |= len(self.target.threads) == 1
        if outdated:
            for thread in self._catch_up(tick):
                if not thread.sampled_in(tick):
                    self.visit_thread(thread, tick, True)
        if not self.target.threads:
            raise RuntimeLost
        if self._contention.resources:
            self._contention.review(tick.start, self.watched.values(), self._parked.values())

    def lone_runner(self) -> tuple[WatchedThread, Callable[[], int] | None] | None:
        """The one thread that runs, if nothing else needs a look at each tick; and for any others, the CPU clock."""
        lively = [thread for thread in self.watched.values() if thread.idle_ticks < IDLE_AFTER]
        if len(lively) != 1 or not (runner := lively[0]).undisturbed or not (runner.last and runner.last.proof):
            return None
        if self._contention.resources or self._crowd.present or self.target.labels.variable:
            return None
        if len(self.target.states.gil_holders) > 1:  # Only the list of states shows when it enters another interpreter.
            return None
        if len(self.target.threads) == 1:
            return runner, None
        # The clock is late for a thread that runs on, but none can do so in Python while this one has the GIL.
        return (runner, self._roster.process_clock) if runner.thread.reader.held_gil else None

    def report(self, tick: Tick) -> None:
        """Complete the batch, and make the checks that are too dear for every tick."""
        rescan = tick.end >= self._rescan_at
        for thread in self.watched.values():
            if rescan and thread.ran_since_report:
                self._name(thread)
            thread.report_clocks()
        if rescan:
            self._rescan_at = tick.end + max(_RESCAN_EVERY, _RESCAN_FOR_EACH_THREAD * len(self.target.threads))
            self.target.states.rescan()
        for native in self.target.find_native_threads():
            self._watch(native, tick)
        self._collect_messages()

    def finish(self, at: int) -> None:
        with contextlib.suppress(OSError):
            self._collect_messages()
        if self._crowd.present:
            self._count_cpu_time(list(self._parked), at)
        for tid in list(self._parked):
            self._roster.unpark(tid)
        for thread in list(self.watched.values()):
            self._end(thread, at, 0)

    def _collect_messages(self) -> None:
        if messages := self.target.labels.take_messages():
            self._batch.messages.append(messages)

    def _catch_up(self, tick: Tick) -> list[WatchedThread]:
        changed = [self._watch(thread, tick) for thread in self.target.update()]
        if not self._ticks:
            changed += [self._watch(thread, tick) for thread in self.target.find_native_threads()]
        return changed

    def _watch(self, thread: Thread, tick: Tick) -> WatchedThread:
        tid = thread.inner_tid
        if tid in self._parked:
            self._roster.unpark(tid).resume(tick.start)
        if known := self.watched.get(tid):
            if known.last:
                known.last.proof = b""  # Its stack was read through other states.
            return known
        unseen, newborn = 0, False
        if self._past_counts or self._ticks:
            with contextlib.suppress(*GONE):
                unseen = int(thread.task.schedstat().split()[0])
            unseen -= self.cpu_counted if tid == self.target.main_tid else 0
            if self._ticks and unseen < 2 * (tick.end - tick.start):
                unseen, newborn = 0, True  # Its samples stand for all of its life.
        self._batch.threads.append((self.pid, thread.task.tid, max(unseen, 0)))
        self.watched[tid] = WatchedThread(thread, next(self._numbers), self._setting, newborn)
        return self.watched[tid]

    def _end(self, thread: WatchedThread, at: int, last_pause: int) -> None:
        thread.finish(at, last_pause)
        self._roster.remove(thread)
        if thread.thread.inner_tid == self.target.main_tid and thread.last:
            self.cpu_counted = thread.last.cpu_time
        self._names.pop(thread.number, None)
        self.target.remove(thread.thread)

    def _name(self, thread: WatchedThread) -> None:
        with contextlib.suppress(*GONE):
            known = self._names.get(thread.number)
            own = self.target.name_of(thread.thread)
            name = own or known or thread.thread.task.name()
            if name != known:
                self._batch.names.append((thread.number, name))
            # A thread that is only starting does not show its name yet, so it is asked again at its next samples.
            reader = thread.thread.reader
            thread.tries_to_name += bool(set(reader.sites[:4]) - {None, UNREAD_SITE} or not reader.states)
            if own or known or thread.tries_to_name >= _TRIES_TO_NAME:
                self._names[thread.number] = name

    def _review_others(self, tick: Tick) -> None:
        was_crowded = self._crowd.present
        turns = self._crowd.turns(self.target.threads)
        if self._crowd.present:
            self._review_crowd(turns, tick)
            return
        if was_crowded:
            for tid in list(self._parked):  # Each has a last turn.
                self._roster.unpark(tid)
            for thread in self.watched.values():
                thread.chased = False
        if self._parked:
            looks = self._roster.visit_those_that_ran(lambda thread: self.visit_thread(thread, tick, True), tick.end)
            self._crowd.work += looks
        if not self._ticks % _TIDY_EVERY:
            self._roster.park_idle_threads(tick.end)

    def _review_crowd(self, turns: list[int], tick: Tick) -> None:
        for tid in turns:
            if tid in self._parked:
                self.visit_thread(self._roster.unpark(tid), tick, True)
        self._count_cpu_time(self._crowd.to_be_counted(self._parked), tick.start)
        for thread in list(self.watched.values()):
            if thread.last and thread.last.state is not _RUNNING:
                thread.chased &= bool(thread.typical)
                thread.leave_until_next_turn(tick.end)
                self._roster.park(thread)

    def _count_cpu_time(self, tids: Iterable[int], at: int) -> None:
        for tid in tids:
            if tid in self._parked:
                try:
                    self._roster.count_cpu_time(tid, at)
                except GONE:
                    self._end(self._roster.unpark(tid), at, 0)

    def _wake_gil_holders(self, tick: Tick) -> list[WatchedThread]:
        """The CPU clock lags by up to a kernel tick. This does not, and no stack changes without the GIL."""
        states = self.target.states
        tids = [state[2] for address in states.gil_holders if (state := states.known.get(address))]
        for tid in self._parked.keys() & tids:
            self._roster.unpark(tid).resume(tick.start)
        return [self.watched[tid] for tid in tids if tid in self.watched]

    def _visit_gil_holders(self, tick: Tick) -> None:
        """One may let go before we have reached it. Then the next stands in for it, or short holds would be missed."""
        wanted = self.target.states.gil_is_locked
        for _ in range(_TRIES_TO_MEET_HOLDER):
            for thread in self._wake_gil_holders(tick):
                if not (thread.ended or thread.sampled_in(tick)):
                    thread.chased = True
                    self.visit_thread(thread, tick, True)
                    wanted &= not thread.thread.reader.held_gil
            if not wanted:
                break
            self._catch_up(tick)
        for thread in list(self.watched.values()):
            if thread.chased and thread.typical and not thread.sampled_in(tick):  # It has let go since the last tick.
                thread.leave_until_next_turn(tick.start)
                self._roster.park(thread)
