"""Asks the kernel which of a process's pages hold memory."""

import os
import re
import weakref
from collections.abc import Iterator

from truthprof.target.procfs import read_mappings

_PAGE = os.sysconf("SC_PAGE_SIZE")
_WINDOWS, _WINDOW = 1024, 256
#: By the top byte of an entry (admin-guide/mm/pagemap): swapped, or present and its own, as the page of zeros is not.
_HOLDS_MEMORY = bytes(bool(flags & 0x40 or flags & 0x81 == 0x81) for flags in range(256))
_IN_USE, _NOT_SHARED = (bytes(bool(flags & bits) for flags in range(256)) for bits in (0xC0, 0x01))
_RUN, _PAGES_AT_ONCE = re.compile(b"\x01+"), 1 << 16
#: Sanitizers and virtual machines reserve such ranges. No allocator of objects does.
_LARGEST_MAPPING = 1 << 38


class Pages:
    def __init__(self, pid: int) -> None:
        self._pid, self._file = pid, os.open(f"/proc/{pid}/pagemap", os.O_RDONLY)
        self.close = weakref.finalize(self, os.close, self._file)

    def exist(self) -> bool:
        """False once the process has ended, or has become another program."""
        return bool(os.pread(self._file, 8, 0))

    def touched(self, address: int, size: int) -> int:
        """Bytes. Beyond a gigabyte, it goes by evenly spaced parts."""
        first = address // _PAGE
        count = (address + size - 1) // _PAGE + 1 - first
        if count <= _WINDOWS * _WINDOW:
            flags = self._flags(first, count)
        else:
            starts = (first + count * window // _WINDOWS for window in range(_WINDOWS))
            flags = b"".join([self._flags(start, _WINDOW) for start in starts])
        return size * flags.translate(_HOLDS_MEMORY).count(1) // len(flags) if flags else 0

    def heap(self, with_shared: bool) -> Iterator[range]:
        """The private, anonymous memory that has been touched. After a fork, some of that is shared."""
        for start, end, writable, _, path in read_mappings(self._pid):
            if writable and (not path or path.startswith(("[heap]", "[anon:"))) and end - start < _LARGEST_MAPPING:
                for first in range(start // _PAGE, end // _PAGE, _PAGES_AT_ONCE):
                    flags = self._flags(first, min(end // _PAGE - first, _PAGES_AT_ONCE))
                    for run in _RUN.finditer(flags.translate(_IN_USE if with_shared else _NOT_SHARED)):
                        yield range((first + run.start()) * _PAGE, (first + run.end()) * _PAGE)

    def is_shared(self, address: int) -> bool:
        return self._flags(address // _PAGE, 1).translate(_NOT_SHARED) == b"\0"

    def _flags(self, first: int, count: int) -> bytes:
        return os.pread(self._file, 8 * count, 8 * first)[7::8]
