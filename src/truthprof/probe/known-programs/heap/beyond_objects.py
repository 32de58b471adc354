"""Memory from malloc and mmap, and tuples that a free list would hand from one line to another."""

import ctypes
import mmap
import sys

from _ledger import all_kept, publish, slots

BLOCKS, BLOCK, MAPS, MAP, TUPLES = 1000, 30_000, 200, 1 << 17, 200_000
malloc = ctypes.CDLL(None).malloc
malloc.restype = None
places, kept = slots(TUPLES)
maps = kept[:MAPS]
TUPLE = sys.getsizeof((1, 2, 3))


def mallocs() -> None:
    for _ in range(BLOCKS):
        malloc(BLOCK)


def mmaps() -> None:
    for place in range(MAPS):
        maps[place] = mmap.mmap(-1, MAP)


def lends(place: int) -> tuple[int, ...]:
    return place, place, place


def keeps(place: int) -> None:
    kept[place] = place, place, place


mallocs()
mmaps()
for place in places:
    lends(place)
    keeps(place)
publish(
    mallocs=all_kept([BLOCK] * BLOCKS),
    mmaps=all_kept([MAP] * MAPS),
    keeps=all_kept([TUPLE] * TUPLES),
    lends={"alloc": [TUPLE] * TUPLES, "live": [], "peak": []},
)
