"""Holds the program still for a look at its tables just before they go: as a function returns, and at the exit."""

import atexit
import builtins
import ctypes
import functools
import os
import time
from collections.abc import Sequence
from typing import Any

from .line import Line

TOPIC, LOOK, ASK, WAIT, DONE = "tables", b"look", b"ask", b"wait", b"done"
_LONGEST_WAIT, _ASK_EVERY_MICROSECONDS = 60, 2000
#: Looks at the return of inner functions may take this many seconds, and this share of the time so far.
_ALLOWANCE, _SHARE = 0.25, 0.03
_NAME = "__truthprof_returns__"
#: A function may be pickled and run where we are not, or return at the limit of recursion.
_AT_RETURN = f"""
try:
    if {{0}} not in {_NAME}: {_NAME}.note({{0}}, {{1}})
except (NameError, RecursionError): pass
"""
_now, _nap = time.perf_counter, ctypes.PyDLL(None).usleep
_line = Line()


class _Returns(set[int]):
    """The functions that have returned in this process."""

    def restart(self) -> None:
        self.clear()
        self._began, self._waited = _now(), 0.0

    def note(self, function: int, is_outermost: bool) -> None:
        self.add(function)
        began = _now()
        if is_outermost or self._waited < _ALLOWANCE + _SHARE * (began - self._began):
            _be_looked_at()
            self._waited += _now() - began


def _be_looked_at() -> None:
    message, deadline = LOOK, _now() + _LONGEST_WAIT
    while _line.call(TOPIC, message) == WAIT and _now() < deadline:
        message = ASK
        _nap(_ASK_EVERY_MICROSECONDS)


def start(entry_files: Sequence[str] = ()) -> None:
    from .returns import bracket_returns

    real_exit, returns = os._exit, _Returns()

    @functools.wraps(real_exit)
    def _exit(*arguments: Any, **named: Any) -> Any:
        try:
            _be_looked_at()
        finally:
            real_exit(*arguments, **named)

    _exit.__module__ = "os"  # Where pickle finds it.
    os._exit = _exit
    atexit.register(_be_looked_at)
    returns.restart()
    os.register_at_fork(after_in_child=returns.restart)
    if bracket_returns(_AT_RETURN, entry_files):
        setattr(builtins, _NAME, returns)
