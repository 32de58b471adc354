"""Reads much of another process's memory, and leaves its footprint as it was.

process_vm_readv pins what it reads, which gives a forked process its own copy of each shared page. /proc/PID/mem does
not. It also lets our other threads run, and stays with one program through a reuse of the id or an exec.
"""

import mmap
import os
import re
import weakref
from collections.abc import Iterator

from truthprof.target.memory import MAX_READ, SPAN, Unreadable
from truthprof.target.procfs import read_mappings

_PAGE = mmap.PAGESIZE
#: In the top byte of a page's entry in /proc/PID/pagemap.
_PRESENT_OR_SWAPPED, _EXCLUSIVE = 0xC0, 0x01
_IN_USE = bytes(bool(flags & _PRESENT_OR_SWAPPED) for flags in range(256))
_NOT_SHARED = bytes(bool(flags & _EXCLUSIVE) for flags in range(256))
_RUN = re.compile(b"\x01+")
_PAGES_AT_ONCE = 1 << 16
#: Sanitizers and virtual machines reserve such ranges. No allocator of objects does.
_LARGEST_MAPPING = 1 << 38


class MemoryFile:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._memory, self._pages = self._open("mem"), self._open("pagemap")

    def read(self, address: int, size: int) -> bytes:
        if len(data := self.read_some(address, size)) < size:
            raise Unreadable
        return data

    def read_some(self, address: int, size: int) -> bytes:
        """Up to the first page that is not mapped."""
        if not (0 < address < 1 << 62 and 0 < size <= MAX_READ):
            return b""
        try:
            data = os.pread(self._memory, size, address)
        except OSError:
            return b""
        if not data:
            raise ProcessLookupError
        return data

    def gather(self, spans: bytes, size: int) -> memoryview:
        gathered = bytearray()
        for address, length in SPAN.iter_unpack(spans):
            gathered += (data := self.read_some(address, length))
            if len(data) < length:
                break
        return memoryview(gathered)

    def heap(self, with_shared: bool) -> Iterator[range]:
        """The private, anonymous memory that has been touched. After a fork, some of that is shared."""
        for start, end, writable, _, path in read_mappings(self._pid):
            if writable and (not path or path.startswith(("[heap]", "[anon:"))) and end - start < _LARGEST_MAPPING:
                for first in range(start, end, _PAGES_AT_ONCE * _PAGE):
                    flags = self._flags(first, min((end - first) // _PAGE, _PAGES_AT_ONCE))
                    for run in _RUN.finditer(flags.translate(_IN_USE if with_shared else _NOT_SHARED)):
                        yield range(first + run.start() * _PAGE, first + run.end() * _PAGE)

    def is_shared(self, address: int) -> bool:
        return self._flags(address, 1).translate(_NOT_SHARED) == b"\0"

    def _flags(self, address: int, pages: int) -> bytes:
        return os.pread(self._pages, 8 * pages, address // _PAGE * 8)[7::8]

    def _open(self, name: str) -> int:
        descriptor = os.open(f"/proc/{self._pid}/{name}", os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        return descriptor
