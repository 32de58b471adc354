"""The table in which `probe.locks` tells the sampler who has acquired each lock."""

import struct

from .mailbox import ADDRESS as _MAILBOX

ADDRESS = _MAILBOX + (16 << 20)
#: A lock's address and its owner's id. Of two held locks with one slot, the earlier has no known owner.
ENTRY = struct.Struct("QQ")
SLOTS = 16_381


def slot_of(lock: int) -> int:
    return lock % SLOTS
