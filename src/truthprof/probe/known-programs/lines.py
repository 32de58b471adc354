"""Three neighbouring lines, with no call or backward jump between them. Each reads the clock by an operator."""

import random
from pathlib import Path
from typing import Any

from _clock import LANES, SECONDS, nothing_spent, now, publish

SMALL, MEDIUM, LARGE = [0] * 10_000, [0] * 20_000, [0] * 40_000
CLOCK: Any = type("Clock", (), {"__pos__": now})()


def scan() -> list[float]:
    start = +CLOCK
    small = (-1 in SMALL) + +CLOCK

    medium = (-1 in MEDIUM) + +CLOCK
    large = (
        # The time belongs to the next line, not to the statement's first.
        (-1 in LARGE) + +CLOCK
    )
    return [small - start, medium - small, large - medium]


first = Path(__file__).read_text().splitlines().index("def scan() -> list[float]:") + 1
spent = nothing_spent(f"scan:{first + offset}" for offset in (2, 4, 7))
end = now() + SECONDS
while now() < end:
    lane = random.randrange(len(LANES))
    for account, seconds in zip(spent.values(), LANES[lane](scan), strict=True):
        account[0] += 1
        account[1 + lane] += seconds
publish(spent)
