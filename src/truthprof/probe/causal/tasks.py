"""Virtual time in asyncio's event loop. A task is paused by putting off the callback that would wake it."""

import contextlib
import heapq
import itertools
import select
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from .actor import Actor, Ending, Lead
from .board import VISITS
from .clock import TOLERANCE, Clock
from .delay import FOREVER, now
from .patching import hide_frame, replace
from .sockets import ending_for_descriptor

_STATE = "_truthprof_loop"
_FD_SETSIZE = 1024


class _Visit:
    """Tasks that are started during it inherit it, and are in the target for as long as it lasts."""

    def __init__(self, number: int, frame: int, epoch: float | None, outer: "_Visit | None") -> None:
        """With an `epoch`, its end may go unseen once that is over."""
        self.number, self.frame, self.epoch, self.outer = number, frame, epoch, outer

    def lasts(self, clock: Clock) -> bool:
        return bool(self.number) and self.epoch in (None, clock.epoch)


class _Wait(NamedTuple):
    """A timer, or a suspended task, as it began."""

    epoch: float
    time: float
    credit: float
    inside: bool
    leading: Lead | None
    #: The id of the task's context, which tells it from a task that has a copy.
    owner: int = 0


_visit: ContextVar[_Visit | None] = ContextVar("truthprof.visit", default=None)
_suspension: ContextVar[_Wait | None] = ContextVar("truthprof.suspension", default=None)


def enter_task(clock: Clock, number: int, always_bracketed: bool) -> None:
    me, outer = clock.actor(), _visit.get()
    while outer and not outer.lasts(clock):
        outer = outer.outer
    _visit.set(_Visit(number, id(sys._getframe(1)), None if always_bracketed else clock.epoch, outer))
    if me and number == clock.number and _has_our_loop(clock):
        clock.board.cells[clock.delay.slot + VISITS] += 1
        clock.change(me, me.frame, True)


def leave_task(clock: Clock, number: int) -> None:
    if (visit := _visit.get()) and (visit.number, visit.frame) == (number, id(sys._getframe(1))):
        visit.number = 0
        _visit.set(visit.outer)
        if (me := clock.actor()) and me.in_task and not _is_inside(visit.outer, clock):
            clock.change(me, me.frame, False, pause=False)


def _is_inside(visit: _Visit | None, clock: Clock) -> bool:
    while visit and not (visit.number == clock.number and visit.lasts(clock)):
        visit = visit.outer
    return visit is not None


def _has_our_loop(clock: Clock) -> bool:
    """In any other, a thread would seem to stay in the target while it ran other tasks."""
    asyncio = sys.modules.get("asyncio")
    return hasattr(asyncio and asyncio._get_running_loop(), _STATE)


class _Loop:
    def __init__(self, clock: Clock, loop: Any) -> None:
        self._clock, self._ready, self._selector = clock, loop._ready, loop._selector
        self._real_select, self._wake_ups = loop._selector.select, loop._ssock.fileno()
        #: By the id of a handle: its timer, how and when its I/O ended, and when it is due in virtual time.
        self.timers: dict[int, _Wait] = {}
        self._io: dict[int, tuple[Ending, float]] = {}
        self._due: dict[int, float] = {}
        self._put_off: list[tuple[float, int, Any]] = []
        self._order, self._epoch = itertools.count(), 0.0
        self._has_io = False
        #: By descriptor, when it became ready, if that was during a pause.
        self._ready_since: dict[int, float] = {}
        #: How long the target's last wait for the outside took, and the furthest that virtual time has come.
        self._last_io = self._peak = 0.0

    def select(self, timeout: float | None = None) -> Any:
        try:
            return self._select(timeout)
        except BaseException as error:
            hide_frame(error)
            raise

    def _select(self, timeout: float | None) -> Any:
        clock, me = self._clock, self._clock.actor()
        if self._epoch != clock.epoch:
            self._ready.extend(handle for *_, handle in sorted(self._put_off))
            self._epoch, self._put_off, self._due, self._peak = clock.epoch, [], {}, 0.0
        if self._ready:
            timeout = 0
        if me is None:
            return self._real_select(timeout)
        if timeout == 0:
            me.busy = True
            try:
                events = self._real_select(0)
            finally:
                me.busy = False
        else:
            try:
                clock.begin_wait(me, False)
                events = self._wait(FOREVER if timeout is None else timeout)
            finally:
                clock.end_wait(me, Ending.IDLE)
        if self._put_off or events:
            self._peak = max(self._peak, virtual := now() - clock.delay.seconds())
            while self._put_off and self._put_off[0][0] < virtual + TOLERANCE:
                self._ready.append(heapq.heappop(self._put_off)[2])
        self._io = {
            id(handle): (ending_for_descriptor(clock.board, key.fd), self._ready_since.get(key.fd) or now())
            for key, _ in events
            for handle in key.data
            if handle and key.fd != self._wake_ups
        }
        self._has_io |= bool(self._io)
        self._ready_since.clear()
        me.on_pause = self._peek if self._has_io else None
        return events

    def before(self, me: Actor, handle: Any) -> bool:
        """Whether the callback is to run now."""
        clock, due = self._clock, self._due.pop(id(handle), None)
        if timer := self.timers.pop(id(handle), None):
            credit = timer.credit if timer.epoch == me.epoch else 0.0
            if timer.inside and timer.epoch == me.epoch:
                credit = clock.delay.earn(credit, max(handle._when - timer.time, 0))
            clock.delay.stop_leading(timer.leading)
            due = handle._when - credit
        if due is not None and self._epoch == me.epoch:
            is_early = due > now() - clock.delay.seconds() + TOLERANCE
            if is_early or (self._put_off and self._put_off[0][0] <= due):
                heapq.heappush(self._put_off, (due, next(self._order), handle))
                return False
        if self._has_io and (wait := handle._context.get(_suspension)) and wait.leading:
            self._resume(handle._context, wait)
        if _is_inside(handle._context.get(_visit), clock):
            clock.change(me, me.frame, True)
        else:
            clock.settle()
        return True

    def after(self, me: Actor, handle: Any, were_ready: int) -> None:
        clock, inside, context = self._clock, me.inside, handle._context
        if me.in_task:
            clock.change(me, me.frame, False, pause=False)
        if io := self._io.get(id(handle)):
            for woken in itertools.islice(self._ready, were_ready, None):
                self._wake(me, woken, *io)
        elif self._has_io:
            # Whether it waits for the outside is known only afterwards, so the last such wait is taken as a guide.
            waits = inside and self._last_io > 0 and len(self._ready) == were_ready
            leading = clock.delay.lead(me.credit, self._last_io) if waits else None
            context.run(_suspension.set, _Wait(me.epoch, now(), me.credit, inside, leading, id(context)))

    def _peek(self) -> None:
        """Or a pause would count as part of every task's wait for I/O."""
        with contextlib.suppress(OSError, ValueError):  # The loop has been closed.
            for key, _ in self._real_select(0):
                self._ready_since.setdefault(key.fd, now())

    def _resume(self, context: Any, wait: _Wait) -> None:
        if wait.owner == id(context):
            self._clock.delay.stop_leading(wait.leading)
            context.run(_suspension.set, None)

    def _wake(self, me: Actor, handle: Any, ending: Ending, time: float) -> None:
        wait = handle._context.get(_suspension)
        if not wait or wait.owner != id(handle._context) or wait.epoch != me.epoch:
            return
        clock, waited = self._clock, max(time - wait.time, 0)
        if ending is Ending.OUTSIDE:
            self._due[id(handle)] = (
                wait.time + waited - (clock.delay.earn(wait.credit, waited) if wait.inside else wait.credit)
            )
            self._last_io = waited if wait.inside else self._last_io
            self._resume(handle._context, wait)
        elif ending is Ending.ANSWERED and wait.inside:
            took = min(max(self._peak - (wait.time - wait.credit), 0), waited)
            me.credit = max(me.credit, clock.delay.earn(wait.credit + waited - took, took))

    def _wait(self, timeout: float) -> Any:
        """epoll rounds a timeout up to a millisecond, which would blur every pause. So `select` does the waiting."""
        if self._put_off:
            timeout = max(min(timeout, self._put_off[0][0] - now() + self._clock.delay.seconds()), 0)
        descriptor = getattr(self._selector, "fileno", lambda: _FD_SETSIZE)()
        if timeout < FOREVER and descriptor < _FD_SETSIZE:
            select.select([descriptor], [], [], timeout)
            timeout = 0
        return self._real_select(timeout if timeout < FOREVER else None)


def intercept(clock: Clock, asyncio: Any) -> None:
    def attaching(real: Any) -> Callable[..., None]:
        def __init__(loop: Any, *arguments: Any, **named: Any) -> None:
            real(loop, *arguments, **named)
            state = vars(loop)[_STATE] = _Loop(clock, loop)
            loop._selector.select = state.select

        return __init__

    def scheduling(real: Any) -> Callable[..., Any]:
        def call_at(loop: Any, *arguments: Any, **named: Any) -> Any:
            try:
                timer = real(loop, *arguments, **named)
            except BaseException as error:
                hide_frame(error)
                raise
            if (state := getattr(loop, _STATE, None)) and (me := clock.actor()):
                # Of a target's timers, its sleeps are sped up, and its timeouts are not.
                inside = me.inside and not me.marked and timer._callback is asyncio.futures._set_result_unless_cancelled
                if inside:
                    clock.change(me, me.frame, me.in_task, pause=False)
                leading = clock.delay.lead(me.credit, timer._when - now()) if inside else None
                state.timers[id(timer)] = _Wait(me.epoch, now(), me.credit, inside, leading)
            return timer

        return call_at

    def cancelling(real: Any) -> Callable[..., None]:
        def cancel(timer: Any) -> None:
            if (state := getattr(timer._loop, _STATE, None)) and (wait := state.timers.pop(id(timer), None)):
                clock.delay.stop_leading(wait.leading)
            real(timer)

        return cancel

    def running(real: Any) -> Callable[..., None]:
        def _run(handle: Any) -> None:
            try:
                state = getattr(handle._loop, _STATE, None)
                if state is None or (me := clock.actor()) is None:
                    if state and state.timers:
                        state.timers.pop(id(handle), None)
                    real(handle)
                elif state.before(me, handle):
                    were_ready = len(handle._loop._ready)
                    try:
                        real(handle)
                    finally:
                        state.after(me, handle, were_ready)
            except BaseException as error:
                hide_frame(error)
                raise

        return _run

    replace(asyncio.selector_events.BaseSelectorEventLoop, "__init__", attaching)
    replace(asyncio.BaseEventLoop, "call_at", scheduling)
    replace(asyncio.TimerHandle, "cancel", cancelling)
    replace(asyncio.Handle, "_run", running)
