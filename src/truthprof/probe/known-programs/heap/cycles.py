"""The same peak is reached twelve times. The highest of twelve estimates of it would be too high."""

from _ledger import BYTE, OVERHEAD, all_kept, publish, slots

CYCLES, COUNT, LENGTH = 12, 40_000, 400 - OVERHEAD
places, base = slots(COUNT)
batch = base.copy()


def loads() -> None:
    for place in places:
        base[place] = BYTE * LENGTH


def fills() -> None:
    for place in places:
        batch[place] = BYTE * LENGTH


loads()
for _ in range(CYCLES):
    fills()
    for place in places:
        batch[place] = None
publish(loads=all_kept([400] * COUNT), fills={"alloc": [400] * COUNT * CYCLES, "live": [], "peak": [400] * COUNT})
