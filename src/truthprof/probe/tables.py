"""Holds the program still for a look at its tables just before they go: as a function returns, and at the exit."""

import atexit
import builtins
import ctypes
import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

from .line import Line

TOPIC, BEGIN, LOOK, LAST_LOOK, ASK, WAIT, DONE = "tables", b"begin", b"look", b"last", b"ask", b"wait", b"done"
_LONGEST_WAIT, _ASK_EVERY_MICROSECONDS = 60, 2000
#: By the rank of a function, the seconds and the share of the run that waits may have taken, for it to get a look.
_ALLOWANCES, _SHARES = (0.5, 2.0, _LONGEST_WAIT), (0.03, 0.1, 1.0)
_MAIN = 2
#: A large heap changes little in a moment. So a look is not repeated within this share of what it took above a second.
_STAYS_FRESH, _SLOW_LOOK = 0.1, 1.0
_NAME = "__truthprof_looks__"
#: A function may be pickled and run where we are not, or return at the limit of recursion.
_AT_RETURN = f"""
try:
    if {{0}} not in {_NAME}: {_NAME}.at_return({{0}}, {{1}})
except (NameError, RecursionError): pass
"""
_now, _nap = time.perf_counter, ctypes.PyDLL(None).usleep
_line = Line()


class _Looks(set[int]):
    """It holds the functions that have returned in this process."""

    def restart(self) -> None:
        self.clear()
        self._began = self._stale_at = _now()
        self._waited = 0.0

    def at_return(self, function: int, rank: int) -> None:
        self.add(function)
        if rank == _MAIN:  # What it holds is about to go, however recent the last look is.
            self._stale_at = 0.0
        if self._waited < _ALLOWANCES[rank] + _SHARES[rank] * (_now() - self._began):
            self._stand_still(LOOK)

    def at_exit(self) -> None:
        self._stand_still(LAST_LOOK)

    def _stand_still(self, message: bytes) -> None:
        if (began := _now()) < self._stale_at:
            return
        while _line.call(TOPIC, message) == WAIT and _now() < began + _LONGEST_WAIT:
            message = ASK
            _nap(_ASK_EVERY_MICROSECONDS)
        waited = _now() - began
        self._waited += waited
        self._stale_at = _now() + _STAYS_FRESH * (waited - _SLOW_LOOK)


def start(entry_files: Sequence[str] = ()) -> None:
    from .returns import bracket_returns

    looks = _look_at_exit()
    if bracket_returns(_AT_RETURN, entry_files):
        setattr(builtins, _NAME, looks)


def start_late(stops: list[Callable[[], object]]) -> None:
    """For a block, whose end stands for the exit."""
    real_exit, looks = os._exit, _look_at_exit()
    ours = os._exit

    def stop() -> None:
        if os._exit is ours:
            os._exit = real_exit
        atexit.unregister(looks.at_exit)
        looks.at_exit()

    stops.append(stop)
    _line.call(TOPIC, BEGIN)


def _look_at_exit() -> _Looks:
    real_exit, looks = os._exit, _Looks()

    @functools.wraps(real_exit)
    def _exit(*arguments: Any, **named: Any) -> Any:
        try:
            looks.at_exit()
        finally:
            real_exit(*arguments, **named)

    _exit.__module__ = "os"  # Where pickle finds it.
    os._exit = _exit
    atexit.register(looks.at_exit)
    looks.restart()
    os.register_at_fork(after_in_child=looks.restart)
    return looks
