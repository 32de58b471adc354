"""Notes the owner of each plain Lock that is taken by a bare `acquire`. The locks stay what they are."""

import _thread
import ctypes
import gc
import sys
from collections.abc import Callable
from typing import Any

from .mailbox import map_at
from .owners import ADDRESS, ENTRY, SLOTS

#: Only the first table can lie at its address, so every later start must find it, from whichever copy of this file.
_TABLE = "__truthprof_owners__"


def start() -> None:
    if not hasattr(sys, _TABLE):
        setattr(sys, _TABLE, map_at(ADDRESS, ENTRY.size * SLOTS))
    table, kind = getattr(sys, _TABLE).cast("Q"), _thread.LockType
    real_acquire, real_release, get_ident = kind.acquire, kind.release, _thread.get_ident

    # `slot_of` is written out in both, since a call would double their cost.
    def _acquire(lock: Any, /, *arguments: Any, **named: Any) -> bool:
        if acquired := real_acquire(lock, *arguments, **named) if arguments or named else real_acquire(lock):
            slot = 2 * (id(lock) % SLOTS)
            table[slot], table[slot + 1] = id(lock), get_ident()
        return acquired

    def _release(lock: Any, /) -> None:
        table[2 * (id(lock) % SLOTS)] = 0
        real_release(lock)

    for name, function in [("acquire", _acquire), ("release", _release)]:
        function.__name__, function.__doc__ = name, vars(kind)[name].__doc__
    _set_methods(acquire=_acquire, release=_release)


def start_late(stops: list[Callable[[], object]]) -> None:
    real = {name: vars(_thread.LockType)[name] for name in ("acquire", "release")}

    def stop() -> None:
        _set_methods(**real)
        getattr(sys, _TABLE)[:] = bytes(ENTRY.size * SLOTS)  # No release would now be noted.

    start()
    stops.append(stop)


def _set_methods(**methods: object) -> None:
    """The type refuses assignment, so its dictionary is reached through the proxy."""
    gc.get_referents(vars(_thread.LockType))[0].update(methods)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(_thread.LockType))
