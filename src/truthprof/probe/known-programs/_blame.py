"""The truth about blame: how much waiting went on while each region held what was waited for."""

import random
from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import accumulate

from _clock import LANES, SECONDS, Spent, nothing_spent, now

Stretch = tuple[float, float]
#: Every wait; and every hold, with its region and lane.
waits: list[Stretch] = []
holds: list[tuple[str, int, Stretch]] = []
END = now() + SECONDS


def hold(region: Callable[[], Stretch]) -> None:
    """The region says from when to when it was the holder."""
    lane = random.randrange(len(LANES))
    holds.append((region.__name__, lane, LANES[lane](region)))


def blame(regions: Sequence[Callable[[], Stretch]]) -> Spent:
    edges = sorted([(start, 1) for start, _ in waits] + [(end, -1) for _, end in waits])
    times, waiting = [time for time, _ in edges], list(accumulate(step for _, step in edges))
    waited = [0.0, *accumulate(count * (b - a) for count, a, b in zip(waiting, times, times[1:], strict=False))]

    def waited_until(time: float) -> float:
        place = bisect(times, time) - 1
        return waited[place] + waiting[place] * (time - times[place]) if place >= 0 else 0

    spent = nothing_spent(region.__name__ for region in regions)
    for name, lane, (start, end) in holds:
        spent[name][0] += 1
        spent[name][1 + lane] += waited_until(end) - waited_until(start)
    return spent
