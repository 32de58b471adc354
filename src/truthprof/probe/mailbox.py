"""Memory at a fixed address, in which a program leaves word for whatever sampler may read it.

A sampler finds it with one read, so the program need not know whether it is being profiled, or by whom.
"""

import _thread
import os
import struct
import sys
from contextvars import ContextVar

#: Far above any heap, far below any library, and within the 39 bits that every aarch64 kernel offers.
ADDRESS = 0x54_5052_0000
MAGIC = b"tprofmb1"
#: The magic, the address and the hash of the variable that holds the labels, and the bytes ever put in the ring.
HEADER = struct.Struct("8sQqQ")
RING_SIZE = 1 << 20
#: Ends each message. UTF-8 never holds this byte.
END = b"\xff"


class Mailbox:
    def __init__(self, labels: ContextVar[str]) -> None:
        memory = map_at(ADDRESS, HEADER.size + RING_SIZE)
        self._written, self._ring = memory[HEADER.size - 8 : HEADER.size].cast("Q"), memory[HEADER.size :]
        self._empty()
        HEADER.pack_into(memory, 0, MAGIC, id(labels), hash(labels), 0)
        if sys.platform == "linux":
            os.register_at_fork(after_in_child=self._empty)

    def post(self, text: str) -> None:
        """Never waits for a reader. Old messages are overwritten."""
        message = text.encode(errors="surrogatepass")[: RING_SIZE // 2] + END
        with self._lock:
            start = self._written[0] % RING_SIZE
            first, rest = message[: RING_SIZE - start], message[RING_SIZE - start :]
            self._ring[start : start + len(first)] = first
            self._ring[: len(rest)] = rest
            self._written[0] += len(message)

    def _empty(self) -> None:
        self._written[0] = 0
        self._lock = _thread.RLock()  # A finalizer may end a job while another is being posted.


def map_at(wanted: int, size: int) -> memoryview:
    if sys.platform != "linux":  # Nothing will read it, but code with labels must run anywhere.
        return memoryview(bytearray(size))
    import ctypes
    import mmap

    map_memory = ctypes.CDLL(None).mmap
    map_memory.argtypes, map_memory.restype = [ctypes.c_long] * 6, ctypes.c_long
    # Without MAP_FIXED, whatever is there already stays as it is.
    address = map_memory(wanted, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    return memoryview(bytearray(size) if address == -1 else (ctypes.c_char * size).from_address(address)).cast("B")
