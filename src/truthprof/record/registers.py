"""Gets the registers of a thread that stands still, from which its native stack can be unwound."""

import contextlib
import ctypes
import os
import select
import struct
import time
from collections.abc import Sequence
from typing import Literal

from truthprof.errors import TruthprofError
from truthprof.record import perf_events
from truthprof.record.kernel import libc
from truthprof.record.options import CaptureMode
from truthprof.record.perf_events import SOFTWARE, PerfEvent
from truthprof.target.memory import SPAN
from truthprof.target.task import Task

#: From the kernel's note at each switch, from a timer just before our pause, or from the stop itself.
Method = Literal["switch", "timer", "stop"]

_ON_X86 = os.uname().machine == "x86_64"
#: The registers in DWARF's order and then the program counter: their places in a perf sample, and in ptrace's set.
_IN_A_SAMPLE: Sequence[int] = (0, 3, 2, 1, 4, 5, 6, 7, *range(9, 17), 8) if _ON_X86 else range(33)
_IN_A_STOP: Sequence[int] = (10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16) if _ON_X86 else range(33)
_PERF_MASK = 0xFF01FF if _ON_X86 else (1 << 33) - 1
STACK_POINTER = 7 if _ON_X86 else 31
#: A sample's time, its ABI and the registers.
_SAMPLE = struct.Struct(f"{2 + len(_IN_A_SAMPLE)}Q")
_SWITCHES, _CPU_CLOCK = (SOFTWARE, 3), (SOFTWARE, 0)
_PTRACE_GETREGSET = 0x4204
#: Nanoseconds: until the timer fires, until we give up on it, and from its firing until we must have the CPU.
_TIMER, _PATIENCE, _PROMPT = 20_000, 300_000, 60_000


def choose_method(capture: CaptureMode) -> Method:
    if capture == "stop":
        return "stop"
    if not perf_events.obstacle(_SWITCHES, in_kernel_too=True):
        return "switch"
    if error := perf_events.obstacle(_CPU_CLOCK):
        raise TruthprofError(
            f"--native needs perf events, which are refused here ({error.strerror});"
            " set kernel.perf_event_paranoid to 2 or less, or add --capture stop"
        )
    return "timer"


class Registers:
    def __init__(self, task: Task, method: Method) -> None:
        self._task, self._method = task, method
        self._event: PerfEvent | None = None
        self._proof = b""
        self._fired = False
        with contextlib.suppress(OSError):  # Out of lockable memory, say. Its waits can still be unwound.
            if method != "stop":
                by_switch, fields = method == "switch", perf_events.SAMPLE_TIME | perf_events.SAMPLE_USER_REGISTERS
                event, period = (_SWITCHES, 1) if by_switch else (_CPU_CLOCK, _TIMER)
                self._event = PerfEvent(
                    task.tid, event, period, fields, _PERF_MASK, in_kernel_too=by_switch, enabled=by_switch
                )

    def let_run_into_timer(self) -> bool:
        """The timer notes the registers and wakes us, so we take the CPU just where it fired. True if we slept."""
        self._fired = False
        if self._method != "timer" or not self._event or not self._task.placement()[0]:
            return False
        watched, before = struct.pack("ihh", self._event.descriptor, select.POLLIN, 0), self._event.written()
        waiting = ctypes.create_string_buffer(watched)
        libc.poll(waiting, 1, 0)  # Forgets an earlier firing.
        self._event.switch(on=True)
        libc.ppoll(waiting, 1, struct.pack("qq", 0, _PATIENCE), None)
        woke = time.monotonic_ns()
        self._event.switch(on=False)
        record = self._event.latest(_SAMPLE.size) if self._event.written() != before else None
        self._fired = record is not None and woke - _SAMPLE.unpack(record)[0] < _PROMPT
        self._proof = self._task.schedstat()
        return True

    def read(self) -> list[int | None] | None:
        """In DWARF's order, with the program counter last. None stands for unknown."""
        if self._method == "stop":
            words = (ctypes.c_uint64 * 64)()
            span = ctypes.create_string_buffer(SPAN.pack(ctypes.addressof(words), ctypes.sizeof(words)))
            if not libc.ptrace(_PTRACE_GETREGSET, self._task.tid, 1, ctypes.addressof(span)):
                return [words[place] for place in _IN_A_STOP]
        is_current = self._method == "switch" or (self._fired and self._task.schedstat() == self._proof)
        if self._event and is_current and (record := self._event.latest(_SAMPLE.size)):
            values = _SAMPLE.unpack(record)[2:]
            return [values[place] for place in _IN_A_SAMPLE]
        if len(fields := self._task.syscall()) < 3:
            return None
        registers: list[int | None] = [None] * len(_IN_A_SAMPLE)
        registers[STACK_POINTER], registers[-1] = int(fields[-2], 16), int(fields[-1], 16)
        return registers

    def close(self) -> None:
        if self._event:
            self._event.close()
