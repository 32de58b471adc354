"""What the kernel's scheduler says about one thread."""

import functools
import os
import time
from os import pread

from truthprof.target.procfs import TICKS_PER_SECOND, read_proc


class Task:
    """Keeps the thread's /proc files open. They stay bound to it even if its id is used again."""

    def __init__(self, pid: int, tid: int) -> None:
        self.tid = tid
        self._folder = f"{pid}/task/{tid}"
        self._files: dict[str, int] = {}
        self._schedstat = self._open("schedstat" if has_schedstat() else "stat")

    def schedstat(self) -> bytes:
        """Nanoseconds on a CPU, nanoseconds queued for one, and turns taken on one, as text.

        The first advances only at ticks and switches; the others when the thread gets a CPU.
        """
        return pread(self._schedstat, 64, 0)

    def placement(self) -> tuple[bool, int, bool]:
        """Whether it is runnable, the CPU that it is or was last on, and whether it is real-time."""
        fields = self._stat()
        if fields[0] in b"ZX":
            raise ProcessLookupError
        return fields[0] == b"R", int(fields[36]), fields[37] != b"0"

    def is_in_disk_wait(self) -> bool:
        return self._stat()[0] == b"D"

    def syscall(self) -> list[bytes]:
        """The call's number, its arguments, the stack pointer and the program counter. Less if it is not blocked."""
        try:
            return pread(self._open("syscall"), 256, 0).split()
        except (FileNotFoundError, PermissionError):  # Some kernels and sandboxes lack it.
            return []

    def last_on_cpu(self) -> int:
        """When the scheduler last saw it running, in nanoseconds on its CPU's own clock."""
        text = pread(self._open("sched"), 256, 0)
        start = text.index(b":", text.rindex(b"se.exec_start")) + 1
        return int(text[start : text.index(b"\n", start)].replace(b".", b""))

    def sleeps(self) -> bytes:
        """A count, as text, that changes whenever the thread blocks."""
        return read_proc(f"{self._folder}/status").partition(b"\nvoluntary_ctxt_switches")[2].partition(b"\n")[0]

    def name(self) -> str:
        return os.fsdecode(read_proc(f"{self._folder}/comm")[:-1])

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def _stat(self) -> list[bytes]:
        """The fields of proc_pid_stat(5) from number 3 on."""
        return pread(self._open("stat"), 1024, 0).rpartition(b") ")[2].split(b" ", 38)

    def _open(self, name: str) -> int:
        if name not in self._files:
            self._files[name] = os.open(f"/proc/{self._folder}/{name}", os.O_RDONLY)
        return self._files[name]


class CoarseTask(Task):
    """For kernels without schedstat: CPU time in whole ticks, and no proof that a thread has not run."""

    def schedstat(self) -> bytes:
        fields = self._stat()
        cpu_time = (int(fields[11]) + int(fields[12])) * 10**9 // TICKS_PER_SECOND
        return b"%d 0 %d" % (cpu_time, time.monotonic_ns())


def open_task(pid: int, tid: int) -> Task:
    return (Task if has_schedstat() else CoarseTask)(pid, tid)


@functools.cache
def has_schedstat() -> bool:
    try:
        return read_proc("self/schedstat").split()[2] != b"0"  # All zeros while accounting is off.
    except FileNotFoundError:
        return False
