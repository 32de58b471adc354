"""Tells the clock whenever a thread waits, or may wake another, in any of the standard library's ways."""

import _thread
import os
import time
from collections.abc import Callable
from typing import Any

from . import sockets, tasks
from .actor import Ending
from .clock import TOLERANCE, Clock
from .delay import FOREVER
from .patching import Wrapper, hide_frame, replace, when_imported
from .points import Points

#: Given a call's positional arguments.
_Foresight = Callable[[tuple[Any, ...]], Ending]
#: Given its result too.
_Hindsight = Callable[[tuple[Any, ...], Any], Ending]


def intercept(clock: Clock, points: Points) -> None:
    board, waking, joining = clock.board, _after(clock.before_waking), _waiting(clock, lambda _: Ending.WOKEN)

    def child(pid: Any) -> Ending:
        return Ending.WOKEN if board.has_process(pid) else Ending.OUTSIDE

    def queues(kind: type, size_of: Callable[[Any], int]) -> None:
        replace(kind, "__init__", _noting(lambda queue, *_: points.watch_queue(queue, size_of)))

    def patch_threading(module: Any) -> None:
        replace(module.Thread, "join", joining)
        replace(module.Thread, "start _delete", waking)

    def patch_queue(module: Any) -> None:
        replace(module.SimpleQueue, "put put_nowait", waking)
        replace(module.SimpleQueue, "get", _taking(clock, module.Empty))
        queues(module.Queue, lambda queue: len(queue.queue))

    def patch_socket(module: Any) -> None:
        def peer(arguments: tuple[Any, ...]) -> Ending:
            return sockets.ending_for(board, arguments[0])

        replace(module.socket, "recv recv_into recvfrom recvmsg _accept", _waiting(clock, peer))
        replace(module.socket, "send sendall sendto sendmsg connect", _waiting(clock, peer, sends=True))
        replace(module.socket, "listen", _noting(lambda socket, *_: sockets.note_listener(board, socket)))
        replace(module.socket, "connect connect_ex", _noting(lambda _, to, *__: sockets.note_call(board, to)))

    def patch_selectors(module: Any) -> None:
        def foresee(arguments: tuple[Any, ...]) -> Ending:
            watched = arguments[0].get_map() or ()
            return sockets.ending_for_descriptor(board, next(iter(watched))) if len(watched) == 1 else Ending.WOKEN

        def explain(_: tuple[Any, ...], ready: Any) -> Ending:
            return sockets.ending_for_descriptor(board, ready[0][0].fd) if ready else Ending.OUTSIDE

        for kind in (module.SelectSelector, module.PollSelector, module.EpollSelector):
            replace(kind, "select", _waiting(clock, foresee, explain))

    def patch_connection(module: Any) -> None:
        replace(module.Connection, "_recv_bytes _send_bytes", joining)
        timed = _waiting(clock, lambda _: Ending.WOKEN, lambda _, ready: Ending.WOKEN if ready else Ending.OUTSIDE)
        replace(module, "wait", timed)

    def patch_lock(kind: type) -> None:
        replace(kind, "acquire __enter__", _taking(clock, (), getattr(kind, "acquire", None)))
        replace(kind, "release __exit__ _release_save", waking)
        replace(kind, "_acquire_restore", joining)

    patch_lock(_thread.LockType)
    patch_lock(_thread.RLock)
    replace(time, "sleep", _sleeping(clock))
    replace(os, "_exit", _noting(lambda *_: clock.end()))
    replace(os, "waitpid", _waiting(clock, lambda given: child(given[0]), lambda _, ended: child(ended[0])))
    when_imported(
        {
            "threading": patch_threading,
            "queue": patch_queue,
            "socket": patch_socket,
            "selectors": patch_selectors,
            "subprocess": lambda m: replace(m.Popen, "wait communicate", _waiting(clock, lambda a: child(a[0].pid))),
            "multiprocessing.connection": patch_connection,
            "multiprocessing.synchronize": lambda module: patch_lock(module._multiprocessing.SemLock),
            "multiprocessing.queues": lambda module: queues(module.Queue, module.Queue.qsize),
            "asyncio.queues": lambda module: queues(module.Queue, module.Queue.qsize),
            "asyncio": lambda module: tasks.intercept(clock, module),
        }
    )


def _noting(note: Callable[..., None]) -> Wrapper:
    def try_to_note(*arguments: Any) -> None:
        try:  # noqa: SIM105 (modules may have been emptied)
            note(*arguments)
        except Exception:  # The real function will say what is wrong with the arguments.
            pass

    return _after(try_to_note)


def _after(prelude: Callable[..., None]) -> Wrapper:
    def wrap(real: Any) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            try:
                try:
                    prelude(*arguments)
                finally:  # An interrupt during the pause must not leave a lock held.
                    result = real(*arguments, **named)
                return result
            except BaseException as error:
                hide_frame(error)
                raise

        return call

    return wrap


def _waiting(clock: Clock, foresee: _Foresight, explain: _Hindsight | None = None, sends: bool = False) -> Wrapper:
    """There is no pause between a request and the outside's answer: the outside would work on, and seem faster."""

    def wrap(real: Any) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            try:
                if not arguments or (me := clock.actor()) is None:
                    return real(*arguments, **named)
                expected, ending = foresee(arguments), Ending.OUTSIDE
                try:
                    clock.begin_wait(me, outside := expected is Ending.OUTSIDE, pause=sends or not outside)
                    result = real(*arguments, **named)
                    ending = explain(arguments, result) if explain else expected
                finally:
                    clock.end_wait(me, ending, pause=not sends)
                return result
            except BaseException as error:
                hide_frame(error)
                raise

        return call

    return wrap


def _sleeping(clock: Clock) -> Wrapper:
    def wrap(real: Any) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> None:
            try:
                if (me := clock.actor()) is None:
                    real(*arguments, **named)
                    return
                seconds = _seconds(arguments[0] if arguments else 0)
                try:
                    clock.begin_wait(me, True, seconds)
                    real(*arguments, **named)
                finally:
                    clock.end_wait(me, Ending.EXPIRED, seconds)
            except BaseException as error:
                hide_frame(error)
                raise

        return call

    return wrap


def _taking(clock: Clock, expiry: Any, acquire: Any = None) -> Wrapper:
    """For a lock's `acquire`, or else a queue's `get`, which raises `expiry`.

    A timeout runs in virtual time, or our pauses could make one expire that would not have.
    """

    def wrap(real: Any) -> Callable[..., Any]:
        def call(subject: Any, /, *arguments: Any, **named: Any) -> Any:
            try:
                if (me := clock.settle()) is None:
                    return real(subject, *arguments, **named)
                blocks = arguments[0] if arguments else named.get("blocking", named.get("block", True))
                if not blocks:
                    return real(subject, *arguments, **named)
                timeout = _seconds(arguments[1] if len(arguments) > 1 else named.get("timeout"))
                if acquire and not (named or arguments[1:]) and acquire(subject, False):
                    return True
                while True:
                    expired, timed = False, timeout < FOREVER
                    try:
                        # A timed wait that ran out last time is probably being used as a sleep.
                        clock.begin_wait(me, timed and me.timed_out, timeout)
                        result = real(subject, *arguments, **named)
                        expired = result is False and acquire is not None
                    except expiry:
                        expired = True
                    finally:
                        debt = clock.end_wait(me, Ending.EXPIRED if expired else Ending.WOKEN, timeout, pause=False)
                    me.timed_out = expired if timed else me.timed_out
                    if not expired:
                        return result
                    if debt <= TOLERANCE or me.inside:
                        if acquire:
                            return False
                        return real(subject, False)
                    arguments, named, timeout = (True, debt), {}, debt
                    me.credit += debt
            except BaseException as error:
                hide_frame(error)
                raise

        return call

    return wrap


def _seconds(timeout: Any) -> float:
    return timeout if isinstance(timeout, int | float) and timeout >= 0 else FOREVER
