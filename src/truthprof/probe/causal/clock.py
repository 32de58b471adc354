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

from ..places import Place
from . import board as at
from .actor import Actor, Ending
from .board import EPOCH, HANDED, HANDED_AT, LEASE, Board, Setting
from .delay import FOREVER, Delay, now

#: The builtin that holds the number of the place to time, or 0.
ACTIVE = "__truthprof_active__"
#: A smaller debt is carried, since no pause is that exact.
TOLERANCE = 100e-6
_AT_ONCE, _SPREAD_LOOKS_EVERY = 50e-6, 0.005
_GIVING_WAY, _WATCHFUL_NAP, _LONGEST_NAP = 20e-6, 500e-6, 0.02
_SUSPENDS = 0x2A0  # The bits of co_flags that mark generators and coroutines.
_BUILTINS = vars(builtins)
# Taken now, since the program may replace them, and we do.
_sleep, _cpu_time = time.sleep, time.thread_time


class _Here(_thread._local):
    def __init__(self) -> None:
        self.actor = Actor()


class Clock:
    """Keeps the accounts of one process's threads, and pauses them."""

    epoch: float

    def __init__(self, board: Board) -> None:
        self.board, self._cells, self.delay, self._here = board, board.cells, Delay(board), _Here()
        #: The ids of the frames that a forked child has from its parent. They are not its own visits.
        self._inherited: set[int] = set()
        self._join(0, Setting())
        os.register_at_fork(after_in_child=self._after_fork)
        atexit.register(self.end)
        self.settle()

    def actor(self) -> Actor | None:
        """The calling thread, if an experiment is on and the probe is not already at work for it."""
        if self.delay.ended:  # Nothing else may be looked at, since modules are being emptied.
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

    def before_waking(self, *_: object) -> None:
        if (me := self.settle()) and me.epoch == self._cells[EPOCH]:
            self._cells[HANDED], self._cells[HANDED_AT] = me.credit, now()

    def enter(self, number: int) -> None:
        if (me := self.actor()) and number == self.number:
            self._cells[self.delay.slot + at.VISITS] += 0.1 if me.frame else 1  # Recursion costs that much less.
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
                me.leading = self.delay.lead(me.credit, seconds)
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
            return self.delay.seconds() - me.credit - self._excused(me)
        finally:
            me.busy = False

    def end(self) -> None:
        """The process is about to exit, which wakes whoever waits for it."""
        if me := self.actor():
            self.change(me, 0, False)
            self.before_waking()
            self.delay.stop_growing()
        self.delay.ended, _BUILTINS[ACTIVE] = True, 0

    def _join(self, epoch: float, setting: Setting) -> None:
        self.setting, self._place = setting, setting.place and Place(*setting.place)
        self.number = _BUILTINS[ACTIVE] = self._place.number if self._place else 0
        self._has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
        self._is_exclusive = setting.exclusive and self._has_gil
        self._looked = 0.0
        self.delay.restart(epoch, setting)
        self.epoch = epoch

    def _adopt(self, me: Actor, epoch: float) -> None:
        if epoch != self.epoch:
            setting = self.board.read_setting() if epoch else Setting()
            self.delay.hold()
            if epoch != self.epoch and setting and epoch in (0, self._cells[EPOCH]):
                self._join(epoch, setting)
            self.delay.let_go()
        if me.epoch != self.epoch:
            is_new, me.epoch = me.epoch < 0, self.epoch
            self.delay.running.discard(me)
            self.delay.stop_leading(me.leading)
            # A new thread was started by one that had caught up.
            me.credit = self.delay.seconds() if is_new else 0.0
            me.wall, me.cpu = now() if is_new else max(me.wall, self.setting.began), _cpu_time()
            me.cpu_credited, me.exclusive, me.starved, me.settled = me.cpu, self.delay.exclusive * is_new, 0.0, 0.0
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
            me.leading = self.delay.lead(me.credit, FOREVER)
        me.wall, me.cpu = now(), _cpu_time()
        me.cpu_credited = me.cpu
        if inside and self._is_exclusive:
            self.delay.start_running(me)
        if self.setting.spread and me.wall > self._looked + _SPREAD_LOOKS_EVERY:
            self._looked, _BUILTINS[ACTIVE] = me.wall, self.number

    def _stop(self, me: Actor) -> None:
        """Accounts for a stretch in which the thread ran, or waited in ways that the probe does not see."""
        cpu, time, setting = _cpu_time(), now(), self.setting
        ran = cpu - me.cpu
        away = max(time - me.wall - ran, 0)
        if me.inside and me.epoch == self.epoch:
            self.delay.running.discard(me)
            if self._is_exclusive:
                self.delay.earn_exclusively(me, cpu)
            me.credit = self.delay.earn(me.credit, ran * (not self._is_exclusive) + away * setting.blocked)
            blocked, gil, left = setting.blocked, float(self._is_exclusive), ran * (1 - self.delay.speedup)
        else:
            blocked, gil, left = setting.blocked_elsewhere, setting.gil_elsewhere * self._has_gil, ran
        self.delay.stop_leading(me.leading)
        me.leading = None
        me.starved += away * (1 - blocked)
        me.wall, me.cpu = time, cpu
        self._cells[self.delay.slot + at.CPU] += left
        self._cells[self.delay.slot + at.GIL] += left * gil

    def _explain_wait(self, me: Actor, ending: Ending, seconds: float) -> None:
        time, cells, before = now(), self._cells, me.credit
        waited, earns = time - me.wall, me.inside and not me.marked
        if ending is Ending.EXPIRED:
            # Code that takes no time at all would not let go of the GIL, and so not wait to get it back.
            own = waited if earns and self.delay.speedup == 1 else min(waited, seconds)
            me.starved += waited - own
            me.credit = self.delay.earn(me.credit, own) if earns else me.credit
        elif waited > _GIVING_WAY:
            was_handed = ending is not Ending.IDLE and cells[HANDED_AT] > me.wall
            # It cannot have been woken before it began to wait.
            me.credit = min(cells[HANDED] if was_handed else self.delay.seconds(), before + waited)
            me.starved += waited
            if ending is Ending.ANSWERED and earns:
                me.credit = self.delay.earn(me.credit, min(waited - (me.credit - before), waited))
        me.wall, me.settled = time, 0.0
        me.cpu = me.cpu_credited = _cpu_time()

    def _excused(self, me: Actor) -> float:
        """The part of its debt that arose while the target kept it from the GIL, and so has paused it already."""
        return min(me.starved, self.delay.exclusive - me.exclusive)

    def _catch_up(self, me: Actor) -> None:
        """An excused debt is paid only while others keep the GIL busy, to give them their fair turn."""
        cells = self._cells
        while (debt := (delay := self.delay.seconds()) - me.credit) > TOLERANCE:
            began = now()
            if cells[EPOCH] != me.epoch or began > cells[LEASE]:
                return
            due = debt - self._excused(me)
            _sleep(min(due, _WATCHFUL_NAP if me.on_pause else _LONGEST_NAP) if due > TOLERANCE else _GIVING_WAY)
            if me.on_pause:
                me.on_pause()
            me.credit += (paused := now() - began)
            if due <= TOLERANCE and paused < sys.getswitchinterval():
                me.credit = max(me.credit, min(delay := self.delay.seconds(), me.credit + self._excused(me)))
                break
        self.delay.note_paused(me.epoch, min(me.credit, delay))
        me.starved, me.exclusive, me.settled = 0.0, self.delay.exclusive, now()

    def _after_fork(self) -> None:
        try:
            self.delay.after_fork()
        except OSError:
            self.delay.ended = True
            return
        self._here.actor = Actor()
        frame = sys._getframe().f_back
        while frame:
            self._inherited.add(id(frame))
            frame = frame.f_back
        self._join(0, Setting())
        self.settle()
