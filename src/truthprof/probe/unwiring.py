"""Times calls in a program that runs already, and afterwards gives each function its own code back."""

import importlib
import sys
from _thread import RLock
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

from .splicing import MAKER
from .wiring import Wiring, monitoring


class _Unwiring(Wiring):
    def __init__(self) -> None:
        self._lock = RLock()

    def _wired(self, code: CodeType) -> CodeType:
        constants = code.co_consts
        # Each start imports the probe afresh, so a wire is not known by its class.
        for item in constants[-2:]:
            if isinstance(item, bytearray) and (original := getattr(item, "original", None)):
                return original  # type: ignore[no-any-return]
        inner = tuple([self._wired(item) if type(item) is CodeType else item for item in constants])
        return code if list(map(id, inner)) == list(map(id, constants)) else code.replace(co_consts=inner)


def start_timing(plan: Mapping[str, Any], stops: list[Callable[[], object]]) -> None:
    importlib.import_module(f"{__package__}.timing").start(**plan)
    stops += [_unwire, stop_monitoring]
    monitoring.restart_events()
    # What is running already has no start to come, and may yet define functions.
    tool, event = _our_tool(), monitoring.events.PY_START
    on_first_run = monitoring.register_callback(tool, event, None)
    monitoring.register_callback(tool, event, on_first_run)
    for code in _running():
        on_first_run(code)


def stop_monitoring() -> None:
    monitoring.set_events(tool := _our_tool(), 0)
    monitoring.free_tool_id(tool)


def _unwire() -> None:
    vars(sys).pop(MAKER, None)
    unwiring = _Unwiring()
    unwiring.wire_existing()
    for code in _running():
        unwiring.wire_inside(code)


def _our_tool() -> int:
    return [monitoring.get_tool(tool) for tool in range(6)].index("truthprof")


def _running() -> Iterator[CodeType]:
    frame: FrameType | None
    for frame in sys._current_frames().values():
        while frame:
            yield frame.f_code
            frame = frame.f_back
