"""Counts calls, and resumptions of generators and coroutines.

A wire that leads straight to a counter is the cheapest way. Where `sys.monitoring` exists, it counts whatever has no
wire. That is everything if callers are wanted, or if threads run at once, since a wire cannot tell them apart.
"""

import re
import sys
from _thread import _local
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice, repeat
from operator import setitem
from sys import _getframe, modules
from types import CodeType, FrameType, MethodType
from typing import Any

from .ledger import FREE_THREADED, Ledger, lane
from .splicing import SUSPENDS, Name, Wire, Wires, is_wired, name_of
from .unwiring import stop_monitoring
from .wiring import Wiring, audit, first_after_fork, monitor, monitoring, shelter, wires_in

#: The kinds of entry in the ledger. The first two are the names of metrics.
CALLS, RESUMES, UNCOUNTED = "calls", "resumes", "uncounted"
#: These translate the bytecode of functions, and would stumble over a wire.
_READERS_OF_BYTECODE = {"numba", "njit", "pony"}
#: A cache keeps its code objects alive, so that their ids stay theirs.
_MOST_CACHED = 20_000
#: Started late, it makes sure after so many calls of a function that the recorder is still there.
_CHECK_EVERY = 4096
#: The program's labels, events and blocks may come from another installation than this file.
_is_ours = re.compile(r"/truthprof/(probe|api)/").search
_TRIPPED = "truthprof.wire"
_DISABLE = monitoring and monitoring.DISABLE

Counter = Iterator[None]


class _Counters:
    """Each `next` of a counter adds one to its cell, in C, with no chance for another thread to come between."""

    def __init__(self, folder: str) -> None:
        self._ledger = Ledger(folder)
        self._known: dict[tuple[object, ...], Counter] = {}

    def of(self, *key: object) -> Counter:
        if (found := self._known.get(own := (lane(), key))) is None:
            cell: Any = self._ledger.cells(1, *key)
            found = self._known[own] = map(setitem, repeat(cell), repeat(0), count(1))
        return found

    def from_caller(self, kind: str, name: Name, caller: FrameType | None) -> Counter:
        return self.of(kind, *name, *name_of(caller.f_code), caller.f_lineno or 0) if caller else self.of(kind, *name)

    def start_afresh(self) -> None:
        self._ledger.start_afresh()
        self._known = {}


class _Cache(_local if FREE_THREADED else object):  # type: ignore[misc]
    """Leads from the id of a code object to its counters."""

    def __init__(self) -> None:
        self.found: dict[object, Any] = {}
        self.kept: list[CodeType] = []

    def keep(self, *codes: CodeType) -> dict[object, Any]:
        if len(self.kept) > _MOST_CACHED:
            self.clear()
        self.kept += codes
        return self.found

    def clear(self) -> None:
        self.found, self.kept = {}, []


class _Counting:
    def __init__(self, folder: str, by_caller: bool, check: Callable[[], object] | None = None) -> None:
        """With a `check` it is started late, and so must change no code."""
        self._counters, self._by_caller, self._check = _Counters(folder), by_caller, check
        self._caches = {CALLS: _Cache(), RESUMES: _Cache()}
        self._connected: list[Wire] = []
        self._left_alone: set[str] = set()
        unwired = monitoring and (by_caller or FREE_THREADED or check)
        self._wiring = None if unwired else Wiring(self._wires_for, self._wire)
        #: Where every wire leads until it is connected.
        self._unconnected: Any = partial(self._tripped_by_caller, 2) if by_caller else partial(self._tripped)

    def start(self) -> None:
        first_after_fork(self._after_fork)
        if self._wiring:
            self._wiring.wire_existing()
        if not monitoring:
            if sys.gettrace() or sys.getprofile():
                self._hide_from_tracers()
            tripped = partial(self._tripped_by_caller, 3) if self._by_caller else self._tripped
            tracers = dict.fromkeys(["sys.settrace", "sys.setprofile"], self._hide_from_tracers)
            audit({_TRIPPED: tripped, "exec": self._executed, "function.__new__": self._made, **tracers})
        elif self._by_caller:
            monitor(PY_START=self._callback_by_caller(CALLS), PY_RESUME=self._callback_by_caller(RESUMES))
        else:
            monitor(PY_START=self._callback(CALLS), PY_RESUME=self._callback(RESUMES))

    def _hide_from_tracers(self) -> None:
        """Wires then lead through the audit hook, which is slower."""
        self._unconnected.__setstate__((sys.audit, (_TRIPPED,), {}, None))

    def _wire(self, kind: str, name: Name) -> Wire:
        return Wire(kind, name, self._unconnected if kind in self._caches else bool)

    def _wires_for(self, code: CodeType) -> Wires | None:
        if monitoring and code.co_name == "__annotate__":  # There are many, and they are hardly ever called.
            return None
        name = name_of(code)
        return self._wire(CALLS, name), self._wire(RESUMES, name) if code.co_flags & SUSPENDS else None, None

    def _wire_inside(self, code: CodeType) -> bool:
        if not self._wiring or (monitoring and "numba" in modules):
            return False
        if code.co_name == "<module>":
            words = [*code.co_names, *[item for item in code.co_consts if type(item) is str]]
            if _READERS_OF_BYTECODE.intersection([word.partition(".")[0] for word in words]):
                self._left_alone.add(code.co_filename)
        if code.co_filename in self._left_alone:
            return False
        self._wiring.wire_inside(code)
        return True

    def _connect(self, wire: Wire) -> Counter:
        counter = self._counters.of(wire.kind, *wire.name)
        self._connected.append(wire)
        if len(self._connected) > _MOST_CACHED:  # Most of them belong to code that is gone.
            self._disconnect()
        else:
            wire.lead_to(MethodType(next, counter))
        return counter

    def _disconnect(self) -> None:
        while self._connected:
            self._connected.pop().lead_to(self._unconnected)

    def _tripped(self, wire: Wire) -> None:
        next(self._connect(wire))

    def _tripped_by_caller(self, depth: int, wire: Wire) -> object:
        try:
            caller = _getframe(depth)
        except ValueError:
            return next(self._counters.of(wire.kind, *wire.name))
        # `id` would be audited, at great cost.
        code, cache = caller.f_code, self._caches[wire.kind]
        key = wire, caller.f_lasti, code.co_linetable, code.co_qualname, code.co_filename, code.co_firstlineno
        if (counter := cache.found.get(key)) is None:
            counter = cache.keep(code)[key] = self._counters.from_caller(wire.kind, wire.name, caller)
        return next(counter)

    def _executed(self, code: object) -> None:
        if type(code) is CodeType and not is_wired(code):
            if not self._wire_inside(code):
                self._counters.of(UNCOUNTED, *name_of(code))
            caller = _getframe(1).f_back if self._by_caller else None
            next(self._counters.from_caller(CALLS, name_of(code), caller))

    def _made(self, code: CodeType) -> None:
        if not is_wired(code):
            self._wire_inside(code)
            self._counters.of(UNCOUNTED, *name_of(code))

    def _callback(self, kind: str) -> Callable[[CodeType, int], object]:
        cache = self._caches[kind]

        def on_entry(code: CodeType, _: int) -> object:
            try:
                return next(cache.found[id(code)])
            except (KeyError, StopIteration):
                pass
            if is_wired(code) or _is_ours(code.co_filename):
                for wire in wires_in(code):
                    if wire.kind == kind:
                        self._connect(wire)
                return _DISABLE
            self._wire_inside(code)
            counter = self._counters.of(kind, *name_of(code))
            cache.keep(code)[id(code)] = self._metered(counter)
            return next(counter)

        return on_entry

    def _callback_by_caller(self, kind: str) -> Callable[[CodeType, int], object]:
        cache = self._caches[kind]

        def on_entry(code: CodeType, _: int) -> object:
            try:
                caller: Any = _getframe(2)
                return next(cache.found[id(code)][id(caller.f_code)][caller.f_lasti])
            except (KeyError, StopIteration):
                pass
            except ValueError:
                caller = None
            if _is_ours(code.co_filename):
                return _DISABLE
            counter = self._counters.from_caller(kind, name_of(code), caller)
            if caller:
                callers = cache.keep(code, caller.f_code).setdefault(id(code), {})
                callers.setdefault(id(caller.f_code), {})[caller.f_lasti] = self._metered(counter)
            return next(counter)

        return on_entry

    def _metered(self, counter: Counter) -> Counter:
        if not self._check:
            return counter
        self._check()
        return islice(counter, _CHECK_EVERY)

    def _after_fork(self) -> None:
        self._counters.start_afresh()
        for cache in self._caches.values():
            cache.clear()
        self._disconnect()
        if monitoring:
            monitoring.restart_events()


def start(folder: str, by_caller: bool) -> None:
    shelter()
    _Counting(folder, by_caller).start()


def start_late(stops: list[Callable[[], object]], check: Callable[[], object], folder: str, by_caller: bool) -> None:
    monitoring.restart_events()
    _Counting(folder, by_caller, check).start()
    stops.append(stop_monitoring)
