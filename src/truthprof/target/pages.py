"""Asks the kernel which of a process's pages hold memory."""

import os

_PAGE = os.sysconf("SC_PAGE_SIZE")
_WINDOWS, _WINDOW = 1024, 256
#: By the top byte of an entry (admin-guide/mm/pagemap): swapped, or present and its own, as the page of zeros is not.
_HOLDS_MEMORY = bytes(bool(flags & 0x40 or flags & 0x81 == 0x81) for flags in range(256))


class Pages:
    def __init__(self, pid: int) -> None:
        self._file = os.open(f"/proc/{pid}/pagemap", os.O_RDONLY)

    def close(self) -> None:
        os.close(self._file)

    def exist(self) -> bool:
        """False once the process has ended, or has become another program."""
        return bool(os.pread(self._file, 8, 0))

    def touched(self, address: int, size: int) -> int:
        """Bytes. Beyond a gigabyte, it goes by evenly spaced parts."""
        first = address // _PAGE
        count = (address + size - 1) // _PAGE + 1 - first
        if count <= _WINDOWS * _WINDOW:
            entries = os.pread(self._file, 8 * count, 8 * first)
        else:
            starts = (first + count * window // _WINDOWS for window in range(_WINDOWS))
            entries = b"".join([os.pread(self._file, 8 * _WINDOW, 8 * start) for start in starts])
        flags = entries[7::8].translate(_HOLDS_MEMORY)
        return size * flags.count(1) // len(flags) if flags else 0
