"""Starts probes in a program that runs already, and takes them out again when the recording is over."""

import atexit
import gc
import importlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

Stop = Callable[[], object]
#: Where a recorder's copy of this folder finds how to stop what an earlier recorder's copy started.
_LEAVE = "__truthprof_leave__"
#: Each of these would see the others start and stop, so they go in last and come out first.
_SEEING_CALLS = ("counting", "timing")
_LOOK_EVERY = 0.05


def start(plans: Mapping[str, Mapping[str, Any]], stops: list[Stop], check: Stop = bool) -> None:
    """Adds to `stops` what takes each probe out. A probe that slows every call now and then calls `check`."""
    vars(sys).get(_LEAVE, bool)()
    for name in sorted(plans, key=_SEEING_CALLS.__contains__):
        if name == "heap":  # Its hook falls idle by itself.
            _probe(name).start(**plans[name], attached=True)
        elif name == "timing":
            _probe("unwiring").start_timing(plans[name], stops)
        elif name == "counting":
            _probe(name).start_late(stops, check, **plans[name])
        else:
            _probe(name).start_late(stops)


def stop(stops: list[Stop]) -> None:
    while stops:
        stops.pop()()


def visit(plans: Mapping[str, Mapping[str, Any]], lease: str) -> None:
    """For as long as the recorder has the file `lease` locked, so that even one that is killed leaves nothing."""
    stops: list[Stop] = []
    look_at = 0.0

    def check(*_: object) -> None:
        nonlocal look_at
        if (now := time.monotonic()) >= look_at:
            look_at = now + _LOOK_EVERY
            if not _is_locked(lease):
                leave()

    def leave() -> None:
        stop(stops)
        # A collection is going through the list. To take out any but the last would make it pass over the next.
        if gc.callbacks[-1:] == [check]:
            gc.callbacks.pop()

    start(plans, stops, check)
    if stops:
        setattr(sys, _LEAVE, leave)
        gc.callbacks.append(check)
        atexit.register(leave)


def _probe(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}")


def _is_locked(path: str) -> bool:
    try:
        file = os.open(path, os.O_RDONLY)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)  # The program may be out of descriptors for a moment.
    try:
        os.lockf(file, os.F_TEST, 0)
    except OSError:
        return True
    finally:
        os.close(file)
    return False
