"""Why a blocked thread is blocked, as the kernel and the interpreter tell it."""

import contextlib
import os
from typing import NamedTuple

from truthprof.model.vocabulary import Cause
from truthprof.target.descriptors import Descriptors
from truthprof.target.locks import Locks
from truthprof.target.memory import Unreadable
from truthprof.target.objects import Objects
from truthprof.target.procfs import GONE, read_stat
from truthprof.target.stack import StackReader
from truthprof.target.syscalls import Call, calls_by_number
from truthprof.target.task import Task

_PAGE = 4096
_FUTEX_COMMAND = 127
#: Mutexes of C libraries wait in these ways; their condition variables and semaphores do not.
_MUTEX_WAITS = (0, 6, 13)
_P_PID = 1


class Wait(NamedTuple):
    cause: Cause
    #: The system call and, after a space, what it waits for.
    call: str = ""
    #: The address of the lock or the GIL, where it is known.
    resource: int = 0


class Waits:
    def __init__(self, pid: int, objects: Objects, locks: Locks, nested: bool) -> None:
        """A `nested` process has a PID namespace of its own."""
        self._objects, self._locks, self._nested = objects, locks, nested
        self._descriptors = Descriptors(pid)
        self._calls = calls_by_number()

    def of(self, task: Task, reader: StackReader) -> Wait | None:
        """None if it has woken meanwhile, or the kernel does not say."""
        fields = task.syscall()
        if len(fields) < 3:
            return None
        if fields[0] == b"-1":
            return Wait(Cause.IO, "page-fault") if task.is_in_disk_wait() else Wait(Cause.SLEEP, "stopped")
        call = self._calls.get(int(fields[0]))
        if call is None:
            return Wait(Cause.IO if task.is_in_disk_wait() else Cause.SLEEP, f"syscall-{int(fields[0])}")
        if not call.subject:
            return Wait(call.cause, call.name)
        first, second = int(fields[1], 16), int(fields[2], 16)
        if call.subject == "futex":
            return self._futex(reader, first, second)
        if (call.subject, second) == ("poll", 0) or (call.subject == "select" and not first & 0xFFFFFFFF):
            return Wait(Cause.SLEEP, call.name)  # It watches nothing.
        subject = ""
        with contextlib.suppress(Unreadable, *GONE):
            subject = self._subject(call, first, second or int(fields[3], 16) * (call.subject == "select"))
        return Wait(call.cause, f"{call.name} {subject}".rstrip())

    def _futex(self, reader: StackReader, address: int, operation: int) -> Wait:
        if reader.interpreter and address in reader.interpreter.gil:
            return Wait(Cause.GIL, "futex the GIL", reader.interpreter.gil.start)
        lock = self._locks.awaited(reader, address)
        if lock is not None:
            return Wait(Cause.LOCK, "futex a lock", lock)
        if reader.interpreter and reader.world_stopped:  # Which is what there is of a GIL in a free-threaded build.
            return Wait(Cause.GIL, "futex the GIL", reader.interpreter.gil.start)
        if operation & _FUTEX_COMMAND in _MUTEX_WAITS and any(reader.sites):
            return Wait(Cause.LOCK, "futex a native lock")
        return Wait(Cause.IDLE, "futex")

    def _subject(self, call: Call, first: int, second: int) -> str:
        memory = self._objects.memory
        match call.subject:
            case "descriptor":
                return self._descriptors.name(first & 0xFFFFFFFF)
            case "path" | "second path":
                start = first if call.subject == "path" else second
                data = memory.read(start, _PAGE - start % _PAGE)
                data += b"" if b"\0" in data else memory.read(start + len(data), _PAGE)
                return os.fsdecode(data.partition(b"\0")[0])
            case "poll":
                only = int.from_bytes(memory.read(first, 4), "little")
                return self._descriptors.name(only) if second == 1 else f"{second} descriptors"
            case "select":
                count = min(first & 0xFFFFFFFF, 1024)
                bits = int.from_bytes(memory.read(second, (count + 7) // 8), "little") & ((1 << count) - 1)
                return self._descriptors.name(bits.bit_length() - 1) if bits.bit_count() == 1 else ""
        child = (first if call.subject == "child" else second * (first == _P_PID)) & 0xFFFFFFFF
        known = 0 < child < 1 << 31 and not self._nested
        return f"child {os.fsdecode(read_stat(child).image[0])}" if known else "a child"
