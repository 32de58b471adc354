"""Numbers in memory that is shared with the recorder, so that they are right however the process ends.

A page is a file in the recorder's folder, locked for as long as it is mapped. It holds entries of whole words: the
size of the key in bytes, its own size in words, the key, and the cells. An entry has no key until it is complete.
"""

import ctypes
import os
import sys
from _thread import RLock, get_ident
from os import getpid

WORD, HEADER_WORDS = 8, 2
SEPARATOR = "\0"
#: The key of the entry by which a process shows that its probe runs.
PRESENT = "present"
FREE_THREADED = "t" in sys.abiflags
#: Threads that can run at once must not share cells. The id of one that has ended is soon used again.
lane = get_ident if FREE_THREADED else int

_FIRST_PAGE, _LARGEST_PAGE = 1 << 16, 1 << 21
_LOCK_SHARED, _READ_WRITE, _MAP_SHARED, _CLOSE_ON_EXEC = 1, 3, 1, os.O_CLOEXEC
# The program may replace what is in `os`, and `mmap` would keep a descriptor open.
_libc = ctypes.PyDLL(None)
_create, _lock, _reserve, _map, _close = _libc.mkostemp, _libc.flock, _libc.posix_fallocate, _libc.mmap, _libc.close
_reserve.argtypes, _map.argtypes, _map.restype = [ctypes.c_long] * 3, [ctypes.c_long] * 6, ctypes.c_long
_Byte = ctypes.c_char


class Ledger:
    def __init__(self, folder: str) -> None:
        """With no folder, the numbers stay private."""
        self._folder = os.fsencode(folder or os.devnull)
        self.start_afresh()

    def start_afresh(self) -> None:
        """The pages that a forked child inherits are its parent's."""
        self._lock, self._free, self._page_size = RLock(), memoryview(b"").cast("q"), _FIRST_PAGE
        self.cells(1, PRESENT)

    def cells(self, count: int, *key: object) -> memoryview:
        """New ones, all zero. The recorder adds up those with equal keys."""
        text = SEPARATOR.join(map(str, key)).encode(errors="surrogatepass")
        start = HEADER_WORDS - len(text) // -WORD
        size = start + count
        with self._lock:
            if len(self._free) < size:
                self._free = self._page(max(self._page_size, WORD * size))
                self._page_size = min(2 * self._page_size, _LARGEST_PAGE)
            # There is no call among these, and so no signal handler or finalizer can come between.
            entry = self._free
            self._free = entry[size:]
            entry[1] = size
        entry[HEADER_WORDS:start].cast("B")[: len(text)] = text
        entry[0] = len(text)
        return entry[start:size]

    def _page(self, size: int) -> memoryview:
        """If the recorder is out of reach, private memory serves."""
        name, address = b"%s/%d-XXXXXX\0" % (self._folder, getpid()), -1
        if (file := _create((_Byte * len(name)).from_buffer_copy(name), _CLOSE_ON_EXEC)) >= 0:
            if not _lock(file, _LOCK_SHARED) and not _reserve(file, 0, size):
                address = _map(0, size, _READ_WRITE, _MAP_SHARED, file, 0)
            _close(file)
        return (
            memoryview(bytearray(size) if address == -1 else (_Byte * size).from_address(address)).cast("B").cast("q")
        )
