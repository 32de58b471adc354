"""Chases pointers through about 1 MB, which fits the CPU's own cache unless something evicts it.

cache_heavy.py SECONDS WARM_UP_SECONDS RESULT_FILE
"""

import json
import random
import sys
import time
from pathlib import Path

WINDOW = 0.2

order = list(range(24_000))
random.Random(1).shuffle(order)
successor = [0] * len(order)
for here, there in zip(order, [*order[1:], order[0]], strict=True):
    successor[here] = there


def laps(seconds):
    done, place, start = 0, 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        for _ in order:
            place = successor[place]
        done += 1
    return done / elapsed


laps(float(sys.argv[2]))
rates = [laps(WINDOW) for _ in range(round(float(sys.argv[1]) / WINDOW))]
Path(sys.argv[3]).write_text(json.dumps({"rate": rates}))
