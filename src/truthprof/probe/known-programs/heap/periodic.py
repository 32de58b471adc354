"""Each round allocates exactly 1,024 bytes, so a sampler that takes every Nth byte sees only one of the functions."""

from _ledger import BYTE, OVERHEAD, all_kept, publish, slots

ROUNDS = 40_000
SMALL, MEDIUM, LARGE = 128 - OVERHEAD, 256 - OVERHEAD, 640 - OVERHEAD
places, first = slots(ROUNDS)
second, third = first.copy(), first.copy()


def small(place: int) -> None:
    first[place] = BYTE * SMALL


def medium(place: int) -> None:
    second[place] = BYTE * MEDIUM


def large(place: int) -> None:
    third[place] = BYTE * LARGE


for place in places:
    small(place)
    medium(place)
    large(place)
publish(small=all_kept([128] * ROUNDS), medium=all_kept([256] * ROUNDS), large=all_kept([640] * ROUNDS))
