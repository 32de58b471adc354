"""Virtual time, which is real time less the delay: what the speed-up would have saved so far.

Each thread has a credit, and its own virtual time is real time less that. The target earns credit by running, and so
raises the delay. Any other thread earns it by pausing, and must have caught up with the delay before it acts on others.
"""

import _thread
import atexit
import builtins
import os
import sys
import time
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from ..places import Place
from . import board as at
from .board import EPOCH, HANDED, HANDED_AT, LEASE, Board, Setting

#: The builtin that holds the number of the place to time, or 0.
ACTIVE = "__truthprof_active__"
#: A smaller debt is carried, since no pause is that exact.
TOLERANCE = 100e-6
FOREVER = float("inf")
_AT_ONCE, _SPREAD_LOOKS_EVERY, _LOCK_PATIENCE = 50e-6, 0.005, 0.1
_GIVING_WAY, _WATCHFUL_NAP, _LONGEST_NAP = 20e-6, 500e-6, 0.02
_SUSPENDS = 0x2A0  # The bits of co_flags that mark generators and coroutines.
_BUILTINS = vars(builtins)
# Taken now, since the program may replace them, and we do.
now, _sleep, _cpu_time, _read_clock = time.monotonic, time.sleep, time.thread_time, time.clock_gettime


class Ending(Enum):
    """How a wait ended."""

    #: By another thread of the program, which had caught up. So nothing is owed for it.
    WOKEN = auto()
    #: The same, with the answer to a request. In the target, that counts as I/O.
    ANSWERED = auto()
    #: A sleep or a timeout ran out.
    EXPIRED = auto()
    #: By the world outside.
    OUTSIDE = auto()
    #: An event loop has work again. Each of its callbacks has its own debt.
    IDLE = auto()


class Lead(NamedTuple):
    """A stretch in the target during which the delay grows by itself."""

    epoch: float
    #: Whether its end is unknown.
    is_open: bool


class Actor:
    """A thread."""

    def __init__(self) -> None:
        self.epoch = -1.0
        #: While the probe is at work for it, so that what it calls then is let through.
        self.busy = False
        self.credit = 0.0
        #: What puts it in the target: the id of its outermost frame there, or its task, or a visit to a brief one.
        self.frame, self.in_task, self.marked = 0, False, False
        self.leading: Lead | None = None
        self.timed_out = False
        #: For an event loop's thread: called often while it pauses.
        self.on_pause: Callable[[], None] | None = None
        #: Up to when its time is accounted for, by the wall and by its CPU clock, and when it last caught up.
        self.wall = self.cpu = self.cpu_credited = self.settled = 0.0
        self.cpu_clock = time.pthread_getcpuclockid(_thread.get_ident())
        #: Since it last caught up: how long it may have waited for the GIL, and the process's `exclusive` less others'.
        self.starved = self.exclusive = 0.0

    @property
    def inside(self) -> bool:
        return bool(self.frame) or self.in_task or self.marked


class _Here(_thread._local):
    def __init__(self) -> None:
        self.actor = Actor()


class Clock:
    """Of one process."""

    # These are set for each experiment.
    epoch: float
    _delay: float
    #: The delay is at least `_lead` plus the speed-up times the time, up to `_until`.
    _lead: float
    _until: float
    #: How many leads there are with a known end and without, and the last of those ends.
    _leaders: list[int]
    _last_end: float

    def __init__(self, board: Board) -> None:
        self.board, self._cells, self.slot = board, board.cells, board.claim_slot()
        self._here, self._lock, self._ended = _Here(), _thread.allocate_lock(), False
        # Bound now, before the methods of locks are replaced. An interrupt could leave it held, hence the patience.
        self.hold: Callable[[], object] = lambda acquire=self._lock.acquire: acquire(True, _LOCK_PATIENCE)  # type: ignore[misc]
        self._release = self._lock.release
        #: The ids of the frames that a forked child has from its parent. They are not its own visits.
        self._inherited: set[int] = set()
        self._join(0, Setting())
        os.register_at_fork(after_in_child=self._after_fork)
        atexit.register(self.end)
        self.settle()

    def let_go(self) -> None:
        try:  # noqa: SIM105 (it is called at every step)
            self._release()
        except RuntimeError:
            pass

    def actor(self) -> Actor | None:
        """The calling thread, if an experiment is on and the probe is not already at work for it."""
        if self._ended:  # Nothing else may be looked at, since modules are being emptied.
            return None
        cells = self._cells
        epoch = cells[EPOCH] if cells[EPOCH] and now() < cells[LEASE] else 0
        if not (epoch or self.epoch) or (me := self._here.actor).busy:
            return None
        if epoch != me.epoch or epoch != self.epoch:
            me.busy = True
            try:
                self._adopt(me, epoch)
            finally:
                me.busy = False
        return me if self.epoch else None

    def settle(self) -> Actor | None:
        """Catches up with the delay."""
        if (me := self.actor()) and now() - me.settled > _AT_ONCE:
            self.change(me, me.frame, me.in_task)
        return me

    def before_waking(self) -> None:
        if (me := self.settle()) and me.epoch == self._cells[EPOCH]:
            self._cells[HANDED], self._cells[HANDED_AT] = me.credit, now()

    def enter(self, number: int) -> None:
        if (me := self.actor()) and number == self.number:
            self._cells[self.slot + at.VISITS] += 0.1 if me.frame else 1  # Recursion costs that much less.
            if self.setting.spread:
                _BUILTINS[ACTIVE] = 0
                self.change(me, 0, False, marked=True)
            elif not me.frame:
                self.change(me, id(sys._getframe(1)), me.in_task)

    def leave(self, number: int) -> None:
        if (me := self.actor()) and number == self.number and me.frame == id(sys._getframe(1)):
            self.change(me, 0, me.in_task, pause=False)

    def change(self, me: Actor, frame: int, in_task: bool, marked: bool = False, pause: bool = True) -> None:
        """Accounts for the thread's time so far, and goes on inside the target or outside it."""
        me.busy = True
        try:
            self._stop(me)
            if pause:
                self._catch_up(me)
            me.frame, me.in_task, me.marked = frame, in_task, marked or me.marked
            self._go(me)
        finally:
            me.busy = False

    def begin_wait(self, me: Actor, outside: bool, seconds: float = FOREVER, pause: bool = True) -> None:
        """`outside` if no thread of the program is expected to end it. `end_wait` must follow, whatever is raised."""
        me.busy = True
        self._stop(me)
        if pause:
            self._catch_up(me)
        if me.epoch == self._cells[EPOCH]:
            if pause:
                self._cells[HANDED], self._cells[HANDED_AT] = me.credit, now()
            if outside and me.inside and not me.marked:
                me.leading = self.lead(me.credit, seconds)
        me.wall, me.cpu = now(), _cpu_time()
        me.cpu_credited = me.cpu

    def end_wait(self, me: Actor, ending: Ending, seconds: float = FOREVER, pause: bool = True) -> float:
        """Gives what the thread still owes."""
        me.busy = False
        if self.actor() is None:
            return 0
        me.busy = True
        try:
            if ending is not Ending.OUTSIDE:
                self._explain_wait(me, ending, seconds)
            self._stop(me)
            if pause and ending in (Ending.OUTSIDE, Ending.EXPIRED):
                self._catch_up(me)
            self._go(me)
            return self.delay() - me.credit - self._excused(me)
        finally:
            me.busy = False

    def lead(self, credit: float, seconds: float) -> Lead:
        """Lets the delay grow from now on, as one with this credit earns more, or others could get ahead of it."""
        time, credit = now(), min(credit, self.delay())
        self.hold()
        lead = Lead(self.epoch, seconds == FOREVER)
        self._delay = self._own_delay(time)
        going_on = time < self._until
        self._lead = max(credit - self.speedup * time, self._lead if going_on else -FOREVER)
        self._leaders[lead.is_open] += 1
        if not lead.is_open:
            self._last_end = max(self._last_end, time + seconds)
        self._publish(time)
        self.let_go()
        return lead

    def stop_leading(self, lead: Lead | None) -> None:
        if lead is None:
            return
        time = now()
        self.hold()
        if lead.epoch == self.epoch:
            self._delay = self._own_delay(time)
            self._leaders[lead.is_open] -= 1
            self._last_end = self._last_end if self._leaders[False] else 0.0
            self._publish(time)
        self.let_go()

    def earn(self, credit: float, seconds: float) -> float:
        """For so long in the target. Gives the new credit. What a pause overshot by does not raise the delay."""
        earned, base = self.speedup * seconds, min(credit, self._delay if credit <= self._delay else self.delay())
        self.hold()
        self._delay = max(self._delay, base + earned)
        self._cells[self.slot + at.INSIDE] += seconds * (self.setting.spread or 1)
        self._publish(now())
        self.let_go()
        return credit + earned

    def delay(self) -> float:
        for other in tuple(self._running):
            try:
                self._earn_exclusively(other, _read_clock(other.cpu_clock))
            except OSError:  # It has ended inside the target.
                self._running.discard(other)
        time, speedup, cells = now(), self.speedup, self._cells
        delay = self._own_delay(time)
        for slot in self.board.slots():
            if slot != self.slot and cells[slot + at.JOINED] == self.epoch:
                delay = max(delay, at.delay_in(cells, slot, speedup, time))
        return delay

    def end(self) -> None:
        """The process is about to exit, which wakes whoever waits for it."""
        if me := self.actor():
            self.change(me, 0, False)
            self.before_waking()
            self._cells[self.slot + at.LEAD] = -FOREVER
        self._ended, _BUILTINS[ACTIVE] = True, 0

    def _own_delay(self, time: float) -> float:
        return max(self._delay, self._lead + self.speedup * min(time, self._until))

    def _join(self, epoch: float, setting: Setting) -> None:
        self.setting, self._place = setting, setting.place and Place(*setting.place)
        self.number = _BUILTINS[ACTIVE] = self._place.number if self._place else 0
        self.speedup = setting.speedup * (setting.spread or 1)
        self._has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
        self._is_exclusive = setting.exclusive and self._has_gil
        self._delay = self._until = self._last_end = self._exclusive = self._looked = 0.0
        self._lead, self._leaders = -FOREVER, [0, 0]
        #: The threads that are earning by their CPU clocks.
        self._running: set[Actor] = set()
        if epoch:
            if self._cells[self.slot + at.JOINED] == epoch:  # The slot's last process has left its delay to us.
                self._delay = self._cells[self.slot + at.DELAY]
            self._publish(0)
            self._cells[self.slot + at.JOINED] = epoch
        self.epoch = epoch

    def _adopt(self, me: Actor, epoch: float) -> None:
        if epoch != self.epoch:
            setting = self.board.read_setting() if epoch else Setting()
            self.hold()
            if epoch != self.epoch and setting and epoch in (0, self._cells[EPOCH]):
                self._join(epoch, setting)
            self.let_go()
        if me.epoch != self.epoch:
            is_new, me.epoch = me.epoch < 0, self.epoch
            self._running.discard(me)
            self.stop_leading(me.leading)
            # A new thread was started by one that had caught up.
            me.credit = self.delay() if is_new else 0.0
            me.wall, me.cpu = now() if is_new else max(me.wall, self.setting.began), _cpu_time()
            me.cpu_credited, me.exclusive, me.starved, me.settled = me.cpu, self._exclusive * is_new, 0.0, 0.0
            me.frame, me.in_task, me.marked, me.leading = self._frame_in_target(), False, False, None

    def _frame_in_target(self) -> int:
        found, frame = 0, self._place and not self.setting.spread and sys._getframe()
        while frame and id(frame) not in self._inherited:
            code = frame.f_code
            if self._place.holds(code.co_qualname, frame.f_lineno or 0) and not code.co_flags & _SUSPENDS:
                found = id(frame) if os.path.realpath(code.co_filename) == self._place.file else found
            frame = frame.f_back
        return found

    def _go(self, me: Actor) -> None:
        inside = me.inside and me.epoch == self.epoch
        if inside and not self._is_exclusive:
            me.leading = self.lead(me.credit, FOREVER)
        me.wall, me.cpu = now(), _cpu_time()
        me.cpu_credited = me.cpu
        if inside and self._is_exclusive:
            self._running.add(me)
            self._publish(me.wall)
        if self.setting.spread and me.wall > self._looked + _SPREAD_LOOKS_EVERY:
            self._looked, _BUILTINS[ACTIVE] = me.wall, self.number

    def _stop(self, me: Actor) -> None:
        """Accounts for a stretch in which the thread ran, or waited in ways that the probe does not see."""
        cpu, time, setting = _cpu_time(), now(), self.setting
        ran = cpu - me.cpu
        away = max(time - me.wall - ran, 0)
        if me.inside and me.epoch == self.epoch:
            self._running.discard(me)
            if self._is_exclusive:
                self._earn_exclusively(me, cpu)
            me.credit = self.earn(me.credit, ran * (not self._is_exclusive) + away * setting.blocked)
            blocked, gil, left = setting.blocked, float(self._is_exclusive), ran * (1 - self.speedup)
        else:
            blocked, gil, left = setting.blocked_elsewhere, setting.gil_elsewhere * self._has_gil, ran
        self.stop_leading(me.leading)
        me.leading = None
        me.starved += away * (1 - blocked)
        me.wall, me.cpu = time, cpu
        self._cells[self.slot + at.CPU] += left
        self._cells[self.slot + at.GIL] += left * gil

    def _earn_exclusively(self, actor: Actor, cpu: float) -> None:
        """Under the GIL, two threads in the target take turns, so what they earn adds up."""
        self.hold()
        seconds, actor.cpu_credited = max(cpu - actor.cpu_credited, 0), max(cpu, actor.cpu_credited)
        earned = self.speedup * seconds
        actor.credit += earned
        actor.exclusive += earned
        self._exclusive += earned
        self._delay += earned
        self._cells[self.slot + at.INSIDE] += seconds * (self.setting.spread or 1)
        self.let_go()

    def _explain_wait(self, me: Actor, ending: Ending, seconds: float) -> None:
        time, cells, before = now(), self._cells, me.credit
        waited, earns = time - me.wall, me.inside and not me.marked
        if ending is Ending.EXPIRED:
            # Code that takes no time at all would not let go of the GIL, and so not wait to get it back.
            own = waited if earns and self.speedup == 1 else min(waited, seconds)
            me.starved += waited - own
            me.credit = self.earn(me.credit, own) if earns else me.credit
        elif waited > _GIVING_WAY:
            was_handed = ending is not Ending.IDLE and cells[HANDED_AT] > me.wall
            # It cannot have been woken before it began to wait.
            me.credit = min(cells[HANDED] if was_handed else self.delay(), before + waited)
            me.starved += waited
            if ending is Ending.ANSWERED and earns:
                me.credit = self.earn(me.credit, min(waited - (me.credit - before), waited))
        me.wall, me.settled = time, 0.0
        me.cpu = me.cpu_credited = _cpu_time()

    def _excused(self, me: Actor) -> float:
        """The part of its debt that arose while the target kept it from the GIL, and so has paused it already."""
        return min(me.starved, self._exclusive - me.exclusive)

    def _catch_up(self, me: Actor) -> None:
        """An excused debt is paid only while others keep the GIL busy, to give them their fair turn."""
        cells = self._cells
        while (debt := (delay := self.delay()) - me.credit) > TOLERANCE:
            began = now()
            if cells[EPOCH] != me.epoch or began > cells[LEASE]:
                return
            due = debt - self._excused(me)
            _sleep(min(due, _WATCHFUL_NAP if me.on_pause else _LONGEST_NAP) if due > TOLERANCE else _GIVING_WAY)
            if me.on_pause:
                me.on_pause()
            me.credit += (paused := now() - began)
            if due <= TOLERANCE and paused < sys.getswitchinterval():
                me.credit = max(me.credit, min(delay := self.delay(), me.credit + self._excused(me)))
                break
        self.hold()
        if me.epoch == self.epoch:
            self._delay = max(self._delay, min(me.credit, delay))
        self.let_go()
        me.starved, me.exclusive, me.settled = 0.0, self._exclusive, now()

    def _publish(self, time: float) -> None:
        """Other processes cannot read our threads' CPU clocks, so they take the target to be running all the time."""
        cells, slot = self._cells, self.slot
        self._until = FOREVER if self._leaders[True] else self._last_end
        if self._ended:
            return
        lead, until = (self._delay - self.speedup * time, FOREVER) if self._running else (self._lead, self._until)
        # In this order, a reader who comes in between finds too little, never too much.
        cells[slot + at.LEAD] = -FOREVER
        cells[slot + at.DELAY], cells[slot + at.UNTIL], cells[slot + at.LEAD] = self._delay, until, lead

    def _after_fork(self) -> None:
        lock: Any = self._lock
        lock._at_fork_reinit()
        try:
            self.slot = self.board.claim_slot()
        except OSError:
            self._ended = True
            return
        self._here.actor = Actor()
        frame = sys._getframe().f_back
        while frame:
            self._inherited.add(id(frame))
            frame = frame.f_back
        self._join(0, Setting())
        self.settle()
