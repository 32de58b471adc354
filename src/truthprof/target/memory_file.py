"""Reads much of another process's memory, and leaves its footprint as it was.

process_vm_readv pins what it reads, which gives a forked process its own copy of each shared page. /proc/PID/mem does
not. It also lets our other threads run, and stays with one program through a reuse of the id or an exec.
"""

import os
import weakref
from abc import ABC, abstractmethod

from truthprof.target.memory import MAX_READ, SPAN, Unreadable


class PiecewiseMemory(ABC):
    """A `Memory` that is read one span at a time."""

    @abstractmethod
    def read_some(self, address: int, size: int) -> bytes:
        """Up to the first page that is not mapped."""

    def read(self, address: int, size: int) -> bytes:
        if len(data := self.read_some(address, size)) < size:
            raise Unreadable
        return data

    def gather(self, spans: bytes, size: int) -> memoryview:
        gathered = bytearray()
        for address, length in SPAN.iter_unpack(spans):
            gathered += (data := self.read_some(address, length))
            if len(data) < length:
                break
        return memoryview(gathered)


class MemoryFile(PiecewiseMemory):
    def __init__(self, pid: int) -> None:
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        weakref.finalize(self, os.close, self._memory)

    def read_some(self, address: int, size: int) -> bytes:
        if not (0 < address < 1 << 62 and 0 < size <= MAX_READ):
            return b""
        try:
            data = os.pread(self._memory, size, address)
        except OSError:
            return b""
        if not data:
            raise ProcessLookupError
        return data
