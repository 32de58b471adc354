"""A few large allocations among very many small ones, of which most are freed at once."""

import random

from _ledger import BYTE, OVERHEAD, all_kept, publish, slots

SMALL, COUNT, EVERY = 100 - OVERHEAD, 300_000, 5000
places, kept = slots(COUNT)
sizes = [int(2 ** random.uniform(14, 22)) for _ in range(COUNT // EVERY)]
lengths = [0 if place % EVERY else sizes[place // EVERY] - OVERHEAD for place in places]
arrays = kept.copy()


def rare(place: int) -> None:
    arrays[place] = BYTE * lengths[place]


def common(place: int) -> None:
    kept[place] = BYTE * SMALL


def passing() -> bytes:
    return BYTE * SMALL


for place in places:
    if lengths[place]:
        rare(place)
    common(place)
    passing()
publish(rare=all_kept(sizes), common=all_kept([100] * COUNT), passing={"alloc": [100] * COUNT, "live": [], "peak": []})
