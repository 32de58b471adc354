"""Copies bytes out of another process, without stopping it."""

import ctypes
import errno
import os
import struct
import threading
from collections.abc import Mapping
from typing import Protocol

#: Packs (address, size) as the kernel's iovec. Spans are kept packed so that a repeated read is one call.
SPAN = struct.Struct("QQ")
WORD = struct.Struct("Q")
MAX_READ = 64 << 20
_MAX_SPANS = 1024  # IOV_MAX

# PyDLL keeps the GIL. The sampler has one thread, so releasing it would only lengthen the pause.
_process_vm_readv = ctypes.PyDLL(None, use_errno=True).process_vm_readv


class Unreadable(Exception):
    """The memory is not mapped, or does not hold what was expected there."""


class Memory(Protocol):
    """An address space. Both methods raise OSError once the process has gone or denies access."""

    def gather(self, spans: bytes, size: int) -> memoryview:
        """The packed spans, `size` bytes in all, up to the first unmapped one. Valid until the next gather."""

    def read(self, address: int, size: int) -> bytes:
        """Exactly `size` bytes, or Unreadable."""


def read_word(memory: Memory, address: int) -> int:
    return int.from_bytes(memory.read(address, 8), "little")


def write_memory(pid: int, pieces: Mapping[int, bytes]) -> None:
    """By address. Unlike process_vm_writev, this reaches the tables that the loader has made read-only."""
    file = os.open(f"/proc/{pid}/mem", os.O_WRONLY)
    try:
        for address, data in pieces.items():
            os.pwrite(file, data, address)
    finally:
        os.close(file)


class _Buffer:
    def __init__(self, size: int = 1 << 16) -> None:
        self.resize(size)

    def resize(self, size: int) -> None:
        self.size = size
        self._storage = ctypes.create_string_buffer(size)
        self.view = memoryview(self._storage).cast("B")
        self.address = ctypes.addressof(self._storage)
        self.span = SPAN.pack(self.address, size)


class _Buffers(threading.local):
    """Shared by all the processes that a thread reads, so that a thousand cost no more memory or cache than one."""

    def __init__(self) -> None:
        self.pair = _Buffer(), _Buffer()


_buffers = _Buffers()


class ProcessMemory:
    """For the use of the thread that made it."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._gathered, self._single = _buffers.pair

    def gather(self, spans: bytes, size: int) -> memoryview:
        buffer = self._gathered
        if size > buffer.size:
            buffer.resize(2 * size)
        count = len(spans) >> 4
        if count > _MAX_SPANS:
            return buffer.view[: self._gather_in_batches(spans, buffer)]
        copied = _process_vm_readv(self._pid, buffer.span, 1, spans, count, 0)
        return buffer.view[: copied if copied >= 0 else _nothing_copied()]

    def _gather_in_batches(self, spans: bytes, buffer: _Buffer) -> int:
        total, step = 0, _MAX_SPANS * SPAN.size
        for start in range(0, len(spans), step):
            batch = spans[start : start + step]
            size = sum(memoryview(batch).cast("Q")[1::2])
            into = SPAN.pack(buffer.address + total, size)
            copied = _process_vm_readv(self._pid, into, 1, batch, len(batch) >> 4, 0)
            total += copied if copied >= 0 else _nothing_copied()
            if copied < size:
                break
        return total

    def read(self, address: int, size: int) -> bytes:
        # Both arguments come from the target's memory, so they may be garbage.
        if not (0 < address < 1 << 63 and 0 <= size <= MAX_READ):
            raise Unreadable
        buffer = self._single if size <= self._single.size else _Buffer(size)
        copied = _process_vm_readv(self._pid, buffer.span, 1, SPAN.pack(address, size), 1, 0)
        if copied != size:
            if copied < 0:
                _nothing_copied()
            raise Unreadable
        return buffer.view[:size].tobytes()


def _nothing_copied() -> int:
    """A bad address copies no bytes; any other failure concerns the whole process."""
    code = ctypes.get_errno()
    if code not in (errno.EFAULT, errno.ENOMEM):
        raise OSError(code, os.strerror(code))
    return 0
