"""What /proc says about a process as a whole."""

import math
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

#: What opening or reading a /proc file raises once its process has ended.
GONE = (FileNotFoundError, ProcessLookupError)
_RESIDENT = re.compile(rb"\nVmHWM:\s*(\d+) kB\nVmRSS:\s*(\d+)")
_ANONYMOUS = re.compile(_RESIDENT.pattern + rb" kB\n.*\nRssFile:\s*(\d+)")
_CLOCK_BOOTTIME = 7  # Some builds of Python lack the name.
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class Mapping(NamedTuple):
    start: int
    end: int
    writable: bool
    executable: bool
    path: str


class ProcessStat(NamedTuple):
    parent: int
    #: Whether this thread has ended, and whether all of its process has.
    zombie: bool
    ended: bool
    #: Seconds after boot.
    started: float
    #: The name and the place of the stack, which change with every exec.
    image: tuple[bytes, bytes]


def read_proc(path: str) -> bytes:
    return Path("/proc", path).read_bytes()


def read_mappings(pid: int) -> list[Mapping]:
    mappings = []
    for line in read_proc(f"{pid}/maps").splitlines():
        span, rights, _offset, _device, _inode, *path = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split(b"-"))
        writable = b"w" in rights and b"p" in rights
        mappings.append(Mapping(start, end, writable, b"x" in rights, os.fsdecode(b"".join(path))))
    return mappings


def read_stat(pid: int) -> ProcessStat:
    name, _, rest = read_proc(f"{pid}/stat").partition(b"(")[2].rpartition(b")")
    fields = rest.split()  # Starts at field 3 of proc_pid_stat(5).
    zombie = fields[0] in b"ZX"
    ended = zombie and int(fields[17]) <= 1
    return ProcessStat(int(fields[1]), zombie, ended, int(fields[19]) / TICKS_PER_SECOND, (name, fields[25]))


def read_status(pid: int | str) -> dict[str, list[str]]:
    lines = (line.partition(b":") for line in read_proc(f"{pid}/status").splitlines())
    return {key.decode(): os.fsdecode(value).split() for key, _, value in lines}


def read_resident(pid: int) -> tuple[int, int]:
    """Bytes now, and at their peak."""
    sizes = _RESIDENT.search(read_proc(f"{pid}/status"))
    return (int(sizes[2]) << 10, int(sizes[1]) << 10) if sizes else (0, 0)


def read_anonymous(pid: int) -> tuple[int, int]:
    """Resident bytes that no file backs: now, and about how many at the peak of all resident memory."""
    sizes = _ANONYMOUS.search(read_proc(f"{pid}/status"))
    return ((int(sizes[2]) - int(sizes[3])) << 10, (int(sizes[1]) - int(sizes[3])) << 10) if sizes else (0, 0)


def namespace_ids(pid: int) -> list[int]:
    """A process's or thread's id in each PID namespace, from ours to its own."""
    return [int(number) for number in read_status(pid).get("NSpid", [pid])]


def seconds_since_boot() -> float:
    return time.clock_gettime(_CLOCK_BOOTTIME)


def list_ids(folder: str) -> set[int]:
    return {int(name) for name in os.listdir(folder) if name.isdigit()}  # noqa: PTH208 (five times faster)


class Listing:
    """Lists the processes only when there may be a new one, or a second has passed."""

    def __init__(self) -> None:
        self._loadavg = os.open("/proc/loadavg", os.O_RDONLY)
        self._newest_pid, self._listed_at = b"", -math.inf

    def if_changed(self) -> set[int] | None:
        newest_pid, now = os.pread(self._loadavg, 128, 0).split()[-1], time.monotonic()
        # An id is given out just before its process is listed, so look until it has stood for two rounds.
        if newest_pid != self._newest_pid:
            self._newest_pid, self._listed_at = newest_pid, -math.inf
        elif now < self._listed_at + 1:
            return None
        else:
            self._listed_at = now
        return list_ids("/proc")


def process_cpu_clock(pid: int) -> int:
    """The id of the clock that sums the CPU time of all of a process's threads, as clock_getcpuclockid(3)."""
    return (~pid << 3) | 2
