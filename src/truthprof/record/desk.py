"""The recorder's side of the memory that it shares with one process's allocator hook."""

import ctypes
import fcntl
import mmap
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from truthprof.probe import desk
from truthprof.record.kernel import keep_off_cpu

_FUTEX, _WAIT, _WAKE, _EVERYONE = {"aarch64": 98}.get(platform.machine(), 202), 0, 1, 1 << 30
# Only the sleep lets go of the GIL.
_sleeping_call, _quick_call = ctypes.CDLL(None).syscall, ctypes.PyDLL(None).syscall


class Message(NamedTuple):
    kind: int
    #: 0 unless the thread is waiting for the answer.
    tid: int
    at: int
    address: int
    size: int
    mean: int
    state: int


class Desk:
    def __init__(self, pid: int, descriptor: int) -> None:
        with Path(f"/proc/{pid}/fd/{descriptor}").open("r+b") as file:
            # Any other file may be one that the process could not write itself, or could cut short under us.
            if not fcntl.fcntl(file, desk.GET_SEALS) & desk.SEAL_SHRINK:
                raise PermissionError
            self._shared = memoryview(mmap.mmap(file.fileno(), desk.SIZE))
        self._words, self._longs = self._shared.cast("I"), self._shared.cast("Q")
        start = ctypes.addressof(ctypes.c_char.from_buffer(self._shared))
        self._posted, self._answered = (ctypes.c_void_p(start + 4 * place) for place in (desk.POSTED, desk.ANSWERED))
        self._taken = 0
        self._cpus, self._cpu, self._last_cpu = os.sched_getaffinity(0), -1, -1

    @property
    def closed(self) -> bool:
        """By us, or by a hook that has given up."""
        return bool(self._words[desk.CLOSED])

    @property
    def waited(self) -> int:
        """Nanoseconds, by all of the process's threads."""
        return self._longs[desk.WAITED]

    def introduce(self, recorder: int) -> None:
        """With our id as the process sees it, the hook need not wait long to learn that we have died."""
        self._words[desk.RECORDER] = recorder

    def set_mean(self, mean: int) -> None:
        self._longs[desk.MEAN] = mean

    def sleep(self, most: int) -> None:
        """Until the hook rings, or for so many nanoseconds."""
        self._keep_off(self._words[desk.CPU])
        _sleeping_call(_FUTEX, self._posted, _WAIT, ctypes.c_uint(self._taken), (ctypes.c_long * 2)(0, most))

    def ring(self) -> None:
        _quick_call(_FUTEX, self._posted, _WAKE, 1)

    def take(self) -> Iterator[Message]:
        first, self._taken = self._taken, self._words[desk.POSTED]
        for number in range(first, first + min((self._taken - first) & 0xFFFFFFFF, desk.RING)):
            place = desk.RING_START + number % desk.RING * desk.MESSAGE.size
            yield Message._make(desk.MESSAGE.unpack_from(self._shared, place))

    def answer(self) -> None:
        """Let the threads go on whose messages have been taken."""
        self._words[desk.ANSWERED] = self._taken
        _quick_call(_FUTEX, self._answered, _WAKE, _EVERYONE)

    def close(self) -> None:
        self._words[desk.CLOSED] = True
        self.answer()

    def _keep_off(self, cpu: int) -> None:
        """On the caller's CPU, our polls would take its time, and each side would find its caches cold."""
        if cpu == self._last_cpu != self._cpu:
            self._cpu = cpu
            keep_off_cpu(cpu, self._cpus)
        self._last_cpu = cpu
