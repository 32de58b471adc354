"""The memory that truthprof shares with every process of the program. Times are seconds on the monotonic clock."""

import contextlib
import fcntl
import json
import mmap
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

MOST_PROCESSES, MOST_POINTS = 512, 16

# The cells that all share. An experiment is known by its EPOCH, 0 is none, and it lapses by itself at LEASE.
# HANDED is the credit of the thread that last woke another.
EPOCH, LEASE, HANDED, HANDED_AT, SLOTS_USED, _SHARED_CELLS = range(6)
# The cells of a process's slot, which it alone writes. DELAY, LEAD and UNTIL give its delay in the epoch JOINED.
# The cells from VISITS on only ever grow, but for BACKLOG.
PID, JOINED, DELAY, LEAD, UNTIL, VISITS, INSIDE, CPU, GIL, BACKLOG, POINTS = range(11)
# Each point's cells: how often it was reached, when last, and the virtual time then or else the sum of its latencies.
COUNT, REACHED, VIRTUAL, POINT_CELLS = range(4)
SLOT_CELLS = POINTS + MOST_POINTS * POINT_CELLS

_CELL_BYTES = 8 * (_SHARED_CELLS + MOST_PROCESSES * SLOT_CELLS)
_SETTING_BYTES, _PORTS = 1 << 15, 1 << 16
SIZE = _CELL_BYTES + _SETTING_BYTES + _PORTS


class Setting(NamedTuple):
    """One experiment."""

    #: The target, as a `Place`.
    place: Any = None
    speedup: float = 0.0
    began: float = 0.0
    #: Whether the target mostly holds the GIL, so that no other thread of its process runs Python meanwhile.
    exclusive: bool = False
    #: For a target too brief to time: its share of the CPU time of the threads that visit it. All that is sped up.
    spread: float = 0.0
    #: Of the time off a CPU that the probe cannot explain, the share that is I/O rather than a wait for the GIL or
    #: a CPU: in the target, and elsewhere.
    blocked: float = 0.0
    blocked_elsewhere: float = 0.0
    #: The share of the CPU time outside the target in which the GIL is held.
    gil_elsewhere: float = 0.0


class Board:
    """A file without a name, reached through truthprof's own descriptor, so that nothing is left however it ends."""

    def __init__(self, path: str, inode: int) -> None:
        self.address = path, inode
        with self._locked() as file:
            memory = memoryview(mmap.mmap(file.fileno(), SIZE))
        self.cells: Any = memory[:_CELL_BYTES].cast("d")
        self._setting = memory[_CELL_BYTES:-_PORTS]
        #: Flags, by TCP port.
        self.ports = memory[-_PORTS:]

    def slots(self) -> range:
        """Where each begins in `cells`."""
        return range(_SHARED_CELLS, _SHARED_CELLS + int(self.cells[SLOTS_USED]) * SLOT_CELLS, SLOT_CELLS)

    def claim_slot(self) -> int:
        """That of a process that has ended is used again, with the tallies in it."""
        with self._locked():
            slot = next((slot for slot in self.slots() if not _exists(int(self.cells[slot + PID]))), None)
            if slot is None:
                if self.cells[SLOTS_USED] >= MOST_PROCESSES:
                    raise OSError("no slot is free")
                self.cells[SLOTS_USED] += 1
                slot = self.slots()[-1]
            self.cells[slot + PID], self.cells[slot + BACKLOG] = os.getpid(), 0
            return slot

    def has_process(self, pid: int) -> bool:
        return any(self.cells[slot + PID] == pid for slot in self.slots())

    def write_setting(self, setting: Setting) -> None:
        text = json.dumps(setting).encode() + b"\0"
        self._setting[: len(text)] = text

    def read_setting(self) -> Setting | None:
        """None if it is being changed."""
        try:
            return Setting(*json.loads(self._setting.tobytes().partition(b"\0")[0]))
        except (ValueError, TypeError):
            return None

    def post(self, *notice: Any) -> int:
        """Adds a notice, unless it is there already. Gives its number among those with the same first word."""
        line = json.dumps(notice).encode() + b"\n"
        with self._locked() as file:
            lines = [known for known in file.readlines() if known.startswith(json.dumps(notice[:1]).encode()[:-1])]
            if line not in lines:
                file.write(line)
            return [*lines, line].index(line)

    def notices(self, word: str) -> list[list[Any]]:
        with self._locked() as file:
            return [notice[1:] for notice in map(json.loads, file) if notice[0] == word]

    @contextlib.contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        """At the notices, which follow the mapped part."""
        path, inode = self.address
        if os.stat(path).st_ino != inode:  # noqa: PTH116
            raise FileNotFoundError(path)  # truthprof's id has passed to another process.
        with open(path, "r+b") as file:  # noqa: PTH123
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                file.seek(SIZE)
                yield file
                file.flush()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # A mapping or a forked child would keep it locked past the close.


def delay_in(cells: Any, slot: int, speedup: float, time: float) -> float:
    delay: float = max(cells[slot + DELAY], cells[slot + LEAD] + speedup * min(time, cells[slot + UNTIL]))
    return delay


def _exists(pid: int) -> bool:
    return os.access(f"/proc/{pid}", os.F_OK)
