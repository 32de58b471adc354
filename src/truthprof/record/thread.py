"""Samples one thread, and keeps the kernel's account of its time."""

import contextlib
from typing import NamedTuple

from truthprof.model.vocabulary import SYSCALL, Cause, State
from truthprof.record.capture import Capture, Sighting, sighting_from
from truthprof.record.contention import Contention
from truthprof.record.extras import Extras, Wishes
from truthprof.record.messages import Batch, NativeStack, label_text
from truthprof.record.schedule import Tick
from truthprof.record.waiting import Waiting
from truthprof.target.code import Site
from truthprof.target.process import PythonProcess, Thread
from truthprof.target.procfs import GONE
from truthprof.target.stack import Change

#: Ticks without running, after which we stop asking whether a waiting thread has become runnable.
IDLE_AFTER = 12
#: What the two switches around a pause add to the time that the sampler can measure itself.
_SWITCHES = 25_000
#: Every sample is about this late. That shifts them all alike, and favours no code.
_USUAL_DELAY = 50_000
_RUNNING, _QUEUED, _WAITING = State.RUNNING, State.QUEUED, State.WAITING
#: A thread that has run for less than this since it woke is on its way to the GIL, and not in native code.
_WAKING = 100_000
#: After so many samples in a row between which it left its CPU, to try the short way would be a waste.
_RESTLESS = 2
_NONE, _NATIVE, _GC = Cause.NONE, Cause.NATIVE, Cause.GC

#: The end of a sample: labels, cause, resource, step and native stack.
_Doing = tuple[str, int, int, int, NativeStack | None]


class Setting(NamedTuple):
    """What the threads of a process share."""

    target: PythonProcess
    capture: Capture
    batch: Batch
    contention: Contention
    wishes: Wishes


class WatchedThread:
    """Writes a sample only when something has changed. Until the next, the thread holds its state and stack."""

    def __init__(self, thread: Thread, number: int, setting: Setting, newborn: bool) -> None:
        """A `newborn` has started since the last tick."""
        self.thread = thread
        self.number = number
        self.last: Sighting | None = None
        self._before_last: Sighting | None = None
        self.idle_ticks = self.tries_to_name = 0
        #: Whether it is visited for having a crowd's GIL. It then stands for whoever had that at the tick's instant.
        self.chased = False
        #: What it did at its last turn in a crowd. Unlike a sample for which it was chased, that is typical of it.
        self.typical: tuple[State, list[Site | None], _Doing] | None = None
        #: Its CPU time when we first saw it, when that was, and when it was last counted.
        self._first_cpu_time = self._first_seen_at = self._counted_at = 0
        self.ran_since_report = False
        #: If not 0, its next sample stands for all the time since then.
        self.unwatched_since = 0
        self._schedstat, self._reader = thread.task.schedstat, thread.reader
        target, self._capture, self._batch, contention, wishes = setting
        self.waiting = Waiting(self, target.waits, contention)
        self.ended = False
        self._newborn, self._cause = newborn, _NONE
        wanted = wishes.native or wishes.options.counters or wishes.options.arguments or wishes.options.samples_heap
        self._extras = Extras(self, target.objects, self._capture, self._batch, wishes) if wanted else None
        self._read = self._extras.read if self._extras else self._reader.read
        self._sampled_until = 0
        self._seen_doing: _Doing = "", _NONE, 0, 0, None
        #: Whether its last sample took its CPU, and had nothing to note but its stack.
        self.undisturbed = False
        self._disturbances = 0
        #: Its schedstat at this tick's instant, until the sample is taken.
        self._first_look = b""
        self._on_cpu = self._stalled = self._queued = 0
        #: Time since the last report that was either sleep or a stall, and whether any sample saw it asleep.
        self._unexplained, self._seen_asleep = 0, False
        self._sleeps = b""

    def visit(self, tick: Tick, follow: bool) -> int | None:
        """Without `follow`, this may return the CPU that the thread runs on and leave it unsampled."""
        last = self.last
        if self.undisturbed and not follow and last and last.proof and self._carry_on(last, tick):
            return None
        reader, capture = self._reader, self._capture
        if (extras := self._extras) and not self._first_look:
            extras.prepare()
        schedstat = self._schedstat()
        # One that was taken to be running may have gone to sleep in the moment before we came.
        if last and schedstat == last.proof and (last.state is not _RUNNING or self.thread.task.placement()[0]):
            self._stay(last, tick)
            return None
        began = capture.arrived
        self._first_look = self._first_look or schedstat
        if reader.states or (extras and extras.needs_pause):
            seen = capture.observe(self.thread.task, schedstat, last, self._read, follow)
            if isinstance(seen, int):
                return seen
            if not seen.proof:
                reader.give_up()
        else:  # With no stack to read, there is no need to hold it.
            reader.read(began)
            runnable = self.thread.task.placement()[0]
            seen = sighting_from(schedstat, _RUNNING if runnable else _WAITING, -1, began, still=not runnable)
        if last is None:
            paused, self._first_cpu_time, self._first_seen_at = 0, seen.cpu_time, seen.held_at
            self._assume(seen.state, seen.held_at - tick.start)
            if self._newborn:
                self._on_cpu = seen.cpu_time
        else:
            paused = self._account(last, seen, tick)
        late = tick.late + seen.held_at - began
        overtaken = late > _USUAL_DELAY and not self.chased and self._began_after_instant(seen, late)
        if self.unwatched_since and reader.held_gil:  # Whoever has it is sampled at every tick, so stands for no more.
            self.resume(tick.start)
        kept, sites, labels, cause, step = reader.take_change()
        cause, resource, native = cause if reader.states else _NATIVE, 0, None
        if (waiting := self.waiting).awaited or waiting.granted:
            waiting.end(moved=bool(sites))
        if seen.state is _WAITING:
            reason, call, resource = waiting.begin()
            cause = cause if cause is _GC else reason
            labels += label_text(SYSCALL, call) if call else ""
        elif cause is _NATIVE and last and last.state is _WAITING and seen.cpu_time - last.cpu_time < _WAKING:
            cause = cause if self.unwatched_since else _NONE
        if extras:
            labels, native = labels + extras.labels, extras.native if seen.proof else None
            cause = Cause.PROBE if extras.waits_for_us else cause
            if last is not None:
                extras.note_switches(last, seen)
        self._cause = cause
        self._seen_doing = labels, cause, resource, step, native
        timing = self.unwatched_since or tick.start, tick.end, seen.state, late, paused, overtaken
        self._batch.samples.append((self.number, *timing, kept, sites, *self._seen_doing))
        self._before_last, self.last, self._sampled_until, self._first_look = last, seen, tick.end, b""
        self.idle_ticks, self.unwatched_since, self.ran_since_report = 0, 0, True
        self._seen_asleep |= seen.state is _WAITING
        self._disturbances = 0 if last and seen.turns == last.turns + 1 else self._disturbances + 1
        calm = self._disturbances < _RESTLESS and not (extras or waiting.granted)
        self.undisturbed = calm and seen.state is _RUNNING and seen.cpu >= 0
        return None

    def _carry_on(self, last: Sighting, tick: Tick) -> bool:
        """The commonest sample, cut short: a thread that has run ever since it got its CPU back from us."""
        if not (seen := self._capture.took_over(self._schedstat(), last, 0)):
            return False
        if whole := self._reader.read(seen.held_at) and self._schedstat() == seen.proof:
            self.add_undisturbed(seen, tick, self._reader.take_change())
        return whole

    def add_undisturbed(self, seen: Sighting, tick: Tick, change: Change) -> None:
        last = self.last or seen
        paused, self._disturbances = self._account(last, seen, tick), 0
        kept, sites, labels, self._cause, step = change
        self._batch.samples.append((
            self.number, tick.start, tick.end, _RUNNING, tick.late, paused, False,
            kept, sites, labels, self._cause, 0, step, None,
        ))  # fmt: skip
        self._before_last, self.last, self._sampled_until, self.ran_since_report = last, seen, tick.end, True

    def slipped_away(self, tick: Tick) -> None:
        """It has ended. If it was there at this tick's instant, its sample is unread, not lost."""
        if self._reader.states and (self._first_look or self.last is None):
            self.resume(tick.start)
            self._reader.give_up()
            self._add_sample(tick, _RUNNING, _NONE)
            self._sampled_until = tick.end

    def excuse(self, pause: int) -> None:
        """We have taken its CPU outside of a sample, and the kernel counts that as a turn and as time in the queue."""
        if (last := self.last) and last.state is _RUNNING:
            last.turns += 1
            last.queue_time += pause
            last.stopped_for += pause

    def leave_until_next_turn(self, at: int) -> None:
        if self.last and not self.chased:
            self.typical = self.last.state, self._reader.sites.copy(), self._seen_doing
        self.unwatched_since, self.idle_ticks = at, IDLE_AFTER
        self.chased, self.undisturbed, self._seen_asleep = False, False, True

    def resume(self, at: int) -> None:
        """Before its turn. The time since the last is then a guess, and must not look as exact as a thread at rest."""
        if self.last and self.typical and 0 < self.unwatched_since < at:
            state, sites, doing = self.typical
            self._batch.samples.append((self.number, self.unwatched_since, at, state, 0, 0, False, 0, sites, *doing))
            self._reader.retake_all()
            self.last.proof = b""
        self.unwatched_since = 0

    def count_cpu_time(self, at: int) -> int:
        """Without a sample, since the kernel's figure ends with the thread. Returns what is new."""
        if not (last := self.last):
            return 0
        new, self._counted_at = int(self._schedstat().split()[0]) - last.cpu_time, at
        last.cpu_time += new
        if new:
            self._batch.clocks.append((self.number, new, 0, 0))
        return new

    @property
    def cpu_time(self) -> int:
        return self.last.cpu_time if self.last else 0

    def sampled_in(self, tick: Tick) -> bool:
        return self._sampled_until == tick.end

    def report_clocks(self) -> None:
        if self.ran_since_report:
            if self._never_slept():
                self._stalled += self._unexplained
            self._unexplained, self._seen_asleep = 0, False
            self._batch.clocks.append((self.number, self._on_cpu, self._stalled, self._queued))
            self._on_cpu = self._stalled = self._queued = 0
            self.ran_since_report = False

    def finish(self, at: int, last_pause: int) -> None:
        self.ended = True
        if self.last and self.unwatched_since:
            # The kernel's figure has ended with it, on average half way since we last read that.
            known_until = max(self._counted_at, self.last.held_at)
            pace = (self.last.cpu_time - self._first_cpu_time) / max(known_until - self._first_seen_at, 1)
            self._on_cpu += round(pace * max(at - known_until, 0) / 2)
        self.resume(at)
        self.waiting.end(moved=True)
        if self._extras:
            self._extras.close()
        paused = last_pause if self.last is not None and self.last.state is _RUNNING else 0
        if self.last is not None:
            self.ran_since_report = True
            held = self.last.state is _QUEUED
            rest = max((at if held else self._sampled_until) - self.last.held_at, 0)
            self._assume(self.last.state, rest, _busy_share(self._before_last, self.last))
            self.report_clocks()
        self._batch.endings.append((self.number, max(at, self._sampled_until), paused))

    def _never_slept(self) -> bool:
        """Since the last report. A sleep is counted as it begins, so a count taken during one is no baseline."""
        before, self._sleeps = self._sleeps, b""
        if not self._seen_asleep:
            with contextlib.suppress(*GONE):
                self._sleeps = self.thread.task.sleeps()
        return bool(before) and before == self._sleeps

    def _stay(self, last: Sighting, tick: Tick) -> None:
        """It has not been on a CPU, so its stack is the same. It may have come to be waiting for one."""
        self.idle_ticks, self.unwatched_since, self.undisturbed = self.idle_ticks + 1, 0, False
        if last.state is _RUNNING or (
            last.state is _WAITING and self.idle_ticks < IDLE_AFTER and self.thread.task.placement()[0]
        ):
            last.state, self._sampled_until = _QUEUED, tick.end
            self.waiting.end(moved=False)
            self._add_sample(tick, _QUEUED, self._cause)

    def _add_sample(self, tick: Tick, state: State, cause: Cause) -> None:
        """One that needed no pause."""
        reader, extras = self._reader, self._extras if state is _QUEUED else None
        kept, sites, labels, _, step = reader.take_change()
        labels, native = (labels + extras.labels, extras.native) if extras else (labels, None)
        self._seen_doing, self.unwatched_since = (labels, cause, 0, step, native), 0
        timing = tick.start, tick.end, state, tick.late, 0, False
        self._batch.samples.append((self.number, *timing, kept, sites, *self._seen_doing))

    def _began_after_instant(self, seen: Sighting, late: int) -> bool:
        """Whether it is running now, but provably was not when the sample was due."""
        if seen.state is not _RUNNING or not self._capture.tells_queued:
            return False
        last = self.last
        return int(self._first_look.split()[2]) + seen.nudges < seen.turns or (
            last is not None and last.state is _WAITING and seen.cpu_time - last.cpu_time < late - _USUAL_DELAY
        )

    def _account(self, last: Sighting, seen: Sighting, tick: Tick) -> int:
        """Add the kernel's times between two sightings to the totals. Returns how long we paused the thread."""
        on_cpu, queued = seen.cpu_time - last.cpu_time, seen.queue_time - last.queue_time
        paused = stalled = 0
        rest = seen.held_at - last.held_at - on_cpu - queued - last.stopped_for
        if last.state is _RUNNING:
            # The kernel counts our pause as time in the queue.
            paused = queued if queued < tick.previous_pause + _SWITCHES else tick.previous_pause
            if seen.state is _RUNNING and seen.turns == last.turns + 1:
                # It cannot have slept, so the rest went to interrupts or to the hypervisor.
                stalled = rest
        elif last.state is _WAITING and self.idle_ticks >= IDLE_AFTER:
            queued = min(queued, tick.woke - tick.start)  # Any more is already recorded as waiting.
        self._unexplained += rest - stalled
        if self._capture.tells_queued:
            self._queued += queued - paused
        else:
            stalled += queued - paused
        paused += last.stopped_for
        self._on_cpu += on_cpu
        self._stalled += stalled + paused
        return paused

    def _assume(self, state: State, duration: int, busy_share: float = 1) -> None:
        """The kernel's account runs from the first sighting to the last. Their states stand for the two ends."""
        if state is _RUNNING:
            self._on_cpu += round(duration * busy_share)
            self._stalled += duration - round(duration * busy_share)
        elif state is _QUEUED:
            self._queued += duration


def _busy_share(earlier: Sighting | None, later: Sighting) -> float:
    """A thread that woke only to end must not be charged a whole period of CPU time for being seen then."""
    if earlier is None:
        return 1
    return min((later.cpu_time - earlier.cpu_time) / max(later.held_at - earlier.held_at, 1), 1)
