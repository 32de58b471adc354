"""The instrumenter's way to reach every function: it wires compiled code just before the code that defines it runs.

That is after any cache of bytecode has been written, and it is the same for imports, scripts and `exec`. The hooks run
with tracing off, so that debuggers, coverage and other profilers do not see them.
"""

import builtins
import ctypes
import gc
import os
import sys
from _thread import RLock
from collections.abc import Callable, Mapping
from types import CodeType, FunctionType
from typing import Any

from .splicing import MAKER, Name, Wire, Wires, is_wired, spliced

#: From 3.12 on. Before that there are only audit hooks.
monitoring: Any = getattr(sys, "monitoring", None)
#: In both its spellings: see sitecustomize.
OUR_FOLDER = tuple(f"{mark}{__file__.rpartition('/')[0]}/" for mark in ("", "<"))
#: The others are meant for debuggers, coverage, profilers and optimizers.
_UNCLAIMED_TOOLS = (4, 3)
_SHELTERED = ("counting", "ledger", "naming", "splicing", "timing", "wiring")
_Pointer, _WORD = ctypes.c_void_p, ctypes.sizeof(ctypes.c_void_p)
_hold, _release = (ctypes.PYFUNCTYPE(None, _Pointer)((name, ctypes.pythonapi)) for name in ("Py_IncRef", "Py_DecRef"))


class Wiring:
    def __init__(self, wires_for: Callable[[CodeType], Wires | None], make: Callable[[str, Name], object]) -> None:
        """`make` gives a wire to code that comes in a pickle."""
        self._wires_for, self._lock = wires_for, RLock()
        setattr(sys, MAKER, make)
        first_after_fork(self._unlock)

    def wire_existing(self) -> None:
        done: dict[int, tuple[CodeType, CodeType]] = {}
        for function in gc.get_objects():
            if type(function) is FunctionType and not (code := function.__code__).co_filename.startswith(OUR_FOLDER):
                if id(code) not in done:
                    done[id(code)] = code, self._wired(code)
                if (wired := done[id(code)][1]) is not code:
                    function.__code__ = wired

    def wire_inside(self, code: CodeType) -> None:
        """It is about to run, and no hook can put another in its place. So its constants are changed where they are."""
        constants = code.co_consts
        if CodeType not in map(type, constants):
            return
        with self._lock:
            for place, inner in enumerate(constants):
                if type(inner) is CodeType and (wired := self._wired(inner)) is not inner:
                    _hold(id(wired))
                    _Pointer.from_address(id(constants) + tuple.__basicsize__ + _WORD * place).value = id(wired)
                    _release(id(inner))

    def _wired(self, code: CodeType) -> CodeType:
        if is_wired(code):
            return code
        constants, changed = code.co_consts, False
        if CodeType in map(type, constants):
            inner = tuple([self._wired(item) if type(item) is CodeType else item for item in constants])
            constants, changed = inner, list(map(id, inner)) != list(map(id, constants))
        if wires := self._wires_for(code):
            return spliced(code, constants, wires)
        return code.replace(co_consts=constants) if changed else code

    def _unlock(self) -> None:
        self._lock = RLock()


def wires_in(code: CodeType) -> list[Wire]:
    return [item for item in code.co_consts[-3:] if type(item) is Wire]


def monitor(**callbacks: Callable[[CodeType, int], object]) -> None:
    """By the names of their events."""
    tool = next(tool for tool in _UNCLAIMED_TOOLS if monitoring.get_tool(tool) is None)
    monitoring.use_tool_id(tool, "truthprof")
    for name, callback in callbacks.items():
        monitoring.register_callback(tool, getattr(monitoring.events, name), callback)
    monitoring.set_events(tool, sum(getattr(monitoring.events, name) for name in callbacks))


def audit(handlers: Mapping[str, Callable[..., object]]) -> None:
    """By the names of their events. Each is given its event's arguments."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            handlers[event](*arguments)

    sys.addaudithook(hook)


def first_after_fork(handler: Callable[[], None]) -> None:
    """Handlers that were registered earlier would trip wires that still lead to the parent's ledger."""
    os.register_at_fork(after_in_child=handler)
    for handlers in gc.get_referrers(handler):
        if type(handlers) is list:
            handlers.insert(0, handlers.pop())


def shelter() -> None:
    """Hooks outlive modules and builtins, which are emptied at exit, and the program may replace any builtin."""
    for name in _SHELTERED:
        if module := sys.modules.pop(f"{__package__}.{name}", None):
            vars(module).update(vars(builtins) | vars(module))
