"""What a fuzz target is."""

from collections.abc import Callable
from typing import NamedTuple

from fuzz.mutations import with_odd_number


class Target(NamedTuple):
    seeds: Callable[[], list[bytes]]
    #: Tells whether the input was accepted, or was refused in the proper way. Any exception is a fault.
    check: Callable[[bytes], bool]
    #: Takes turns with the fuzzer's own mutations, which know nothing of the format.
    mutate: Callable[[bytes], bytes] = with_odd_number
