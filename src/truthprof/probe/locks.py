"""Notes the owner of each plain Lock that is taken by a bare `acquire`. The locks stay what they are."""

import _thread
import ctypes
import gc
from typing import Any

from .mailbox import map_at
from .owners import ADDRESS, ENTRY, SLOTS


def start() -> None:
    table, kind = map_at(ADDRESS, ENTRY.size * SLOTS).cast("Q"), _thread.LockType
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

    # The type refuses assignment, so its dictionary is reached through the proxy.
    methods = gc.get_referents(vars(kind))[0]
    for name, function in [("acquire", _acquire), ("release", _release)]:
        function.__name__, function.__doc__ = name, methods[name].__doc__
        methods[name] = function
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
