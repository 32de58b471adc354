"""The memory that the allocator hook shares with the recorder. hook.c has the same layout."""

import struct

from .mailbox import ADDRESS as _MAILBOX

#: Where the sampler looks for the threads that are waiting for the recorder.
ADDRESS = _MAILBOX + (32 << 20)
#: Its file is sealed. Some builds of Python lack these names in `fcntl`.
ADD_SEALS, GET_SEALS, SEAL_SHRINK = 1033, 1034, 2
WAITERS, RING = 64, 4096
#: Places among the 32-bit words, and then among the 64-bit ones.
POSTED, ANSWERED, CLOSED, RECORDER, CPU = range(WAITERS, WAITERS + 5)
MEAN, WAITED = range(WAITERS // 2 + 3, WAITERS // 2 + 5)
RING_START = 8 * (WAITED + 1)
#: Its kind, thread and time; an address and a size; the mean that a sample was drawn with; and the thread's state.
MESSAGE = struct.Struct("2I5Q")
SIZE = RING_START + RING * MESSAGE.size
PYTHON, NATIVE, MAPPED, REMAPPED, FREED, UNMAPPED, COLLECTING, COLLECTED, LINKED, LOOK, LEAVING = range(11)
#: What a process says when it joins: the desk's descriptor, the hook's link map, its table of functions,
#: and whether it is a fork of one that had joined.
GREETING = struct.Struct("3Q?")
