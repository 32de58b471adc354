"""What a recording holds about the dicts and sets that `--tables` sampled, and when their hashes count as bad."""

from typing import Annotated

import msgspec

from truthprof.model.origin import Origin, origin_of

TABLE_BYTES, TABLE_WASTE = "table-bytes", "table-waste"
#: The labels of those metrics.
KEY_TYPE, TABLE_TYPE = "key-type", "table-type"
NO_KEYS, UNREAD_KEYS = "[no keys]", "[unread keys]"
#: Among fewer random hashes, some of the 64 bits would be stuck by chance.
FEWEST_FOR_STUCK_BITS = 24

#: Python hashes -1 like -2, so healthy tuples of small coordinates have a few equals. A class has no such excuse.
_MOST_EQUALS, _MOST_EQUALS_OF_A_CLASS = 4.0, 1.0
#: Addresses have up to seven low bits stuck, and random hashes take under two probes.
_MOST_STUCK_BITS, _MOST_PROBES = 7, 2.5

Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 56)]
Mean = Annotated[float, msgspec.Meta(ge=0, le=1e30)]


class Line(msgspec.Struct, array_like=True, frozen=True):
    function: str
    file: str
    line: Count


class KeyType(msgspec.Struct, array_like=True, frozen=True):
    name: str
    #: Its `__hash__`, or that of a tuple's item, if that is written in Python.
    hashed_by: Line | None = None


class Lookups(msgspec.Struct, array_like=True, frozen=True):
    """What it takes to find a key that is in a table. Each mean comes with its variance as an estimate."""

    #: Slots looked at.
    probes: Mean = 0.0
    probes_variance: Mean = 0.0
    longest: Count = 0
    #: Other keys with the very same hash that are met on the way. Each costs a call of `__eq__`.
    equals: Mean = 0.0
    equals_variance: Mean = 0.0
    #: The bits that are the same in all hashes that were read. None if those were too few.
    stuck_bits: Annotated[int, msgspec.Meta(ge=0)] | None = None


class SampledTable(msgspec.Struct, array_like=True):
    pid: int
    table_type: str
    key_type: KeyType
    chance: Annotated[float, msgspec.Meta(ge=1e-15, le=1)]
    size: Count
    #: The bytes that the smallest table for the same entries would do without.
    waste: Count
    entries: Count
    #: How many entries it has room for.
    capacity: Count
    lookups: Lookups
    creator: Line | None = None
    #: Why it was kept: it is of the look at which its process's tables were fullest, or of that at which the hashes
    #: of its key type were worst, or it is one of the largest of any look.
    at_fullest: bool = False
    at_worst: bool = False
    among_largest: bool = False

    @property
    def has_bad_hashes(self) -> bool:
        lookups, hashed_by = self.lookups, self.key_type.hashed_by
        if hashed_by is None or origin_of(hashed_by.file) is Origin.RUNTIME:
            return lookups.equals >= _MOST_EQUALS  # Python's own numbers hash to themselves, by design.
        clustered = low_stuck_bits(lookups.stuck_bits) > _MOST_STUCK_BITS and lookups.probes > _MOST_PROBES
        return clustered or lookups.equals >= _MOST_EQUALS_OF_A_CLASS


def low_stuck_bits(stuck_bits: int | None) -> int:
    """How many in a row from the lowest, which are those that choose a key's first slot."""
    return ((stuck_bits or 0) ^ ((stuck_bits or 0) + 1)).bit_length() - 1
