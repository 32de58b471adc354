"""Labels are text in a context variable, which the sampler reads along with the stack.

Each is `\\0key=value\\0`, and a later one overrides an earlier. The empty key numbers a job.
"""

import functools
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

from .mailbox import Mailbox
from .wrapping import Function, within

_labels = ContextVar("truthprof.labels", default="")
_get, _set = _labels.get, _labels.set
_mailbox = Mailbox(_labels)
# Libraries that freeze time in tests replace monotonic_ns, and leave this alone.
_now = functools.partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC) if sys.platform == "linux" else time.monotonic_ns


class label:
    """Labels all samples taken inside it, and in the tasks and threads that it starts.

    with truthprof.label(customer="acme"):
        ...
    """

    # It keeps no state of a visit, so one may be entered by many threads at once, and left in any order.
    __slots__ = ("_text",)

    def __init__(self, /, **labels: object) -> None:
        text = ""
        for key in labels:
            pair = f"{key}={labels[key]}"
            if "\0" in pair:
                pair = pair.replace("\0", "\\x00")
            text = f"{text}\0{pair}\0"
        self._text = text or "\0-\0"

    def __enter__(self) -> None:
        _set(_get() + self._text)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        before, _, after = _get().rpartition(self._text)
        _set(before + after)

    def __call__(self, function: Function) -> Function:
        return within(self, function)


class Job(label):
    """A request or a test: timed exactly, and labelled only at its end, when its route is known."""

    __slots__ = ("_number", "_started")

    def __init__(self) -> None:
        self._number, self._started = next(_job_numbers), _now()
        self._text = f"\0={self._number}\0"

    def finish(self, /, **labels: object) -> None:
        _mailbox.post(f"{self._number} {self._started} {_now()} {label(**labels)._text}")


def _renumber_jobs() -> None:
    """No two processes may use one number, whatever their ids."""
    global _job_numbers
    _job_numbers = itertools.count(1 + (int.from_bytes(os.urandom(8)) >> 2))


def _carry_into_threads() -> None:
    """Tasks copy their context by themselves. Threads and thread pools do not."""
    real_start = threading.Thread.start
    real_submit: Callable[..., Any] = ThreadPoolExecutor.submit

    def labelled(text: str, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        token = _set(text)
        try:
            return function(*arguments, **named)
        finally:
            _labels.reset(token)

    @functools.wraps(real_start)
    def start(thread: Any) -> None:
        if (text := _get()) and "run" not in vars(thread):

            def run() -> None:
                del thread.run
                labelled(text, thread.run)

            thread.run = run
        real_start(thread)

    @functools.wraps(real_submit)
    def submit(pool: Any, function: Any, /, *arguments: Any, **named: Any) -> Any:
        # A pool of interpreters would have to pickle our wrapper.
        if not (text := _get()) or any(kind.__name__ == "InterpreterPoolExecutor" for kind in type(pool).__mro__):
            return real_submit(pool, function, *arguments, **named)
        # A worker that this call starts will serve others too, so only the work item has the labels.
        return labelled("", real_submit, pool, functools.partial(labelled, text, function), *arguments, **named)

    threading.Thread.start = start  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]


_job_numbers: "itertools.count[int]"
_renumber_jobs()
_carry_into_threads()
if sys.platform == "linux":
    os.register_at_fork(after_in_child=_renumber_jobs)
