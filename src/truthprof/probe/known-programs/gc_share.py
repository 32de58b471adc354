"""The collector takes most of the run, and `gc.callbacks` times it. Another thread meanwhile runs without the GIL."""

import gc
import hashlib
import random
import threading
import time

from _clock import LANES, SECONDS, nothing_spent, now, publish

KEPT = [[number] for number in range(50_000)]
DATA = bytes(200_000)


def litters() -> None:
    [[[], []] for _ in range(10_000)]


def collects() -> None:
    gc.collect()


def bystander() -> None:
    while True:
        hashlib.md5(DATA, usedforsecurity=False)
        time.sleep(0.01)


def watch(phase: str, _: object) -> None:
    account[1 + lane] += now() if phase == "stop" else -now()


spent, end = nothing_spent(["litters", "collects", "bystander"]), now() + SECONDS
account, lane = spent["litters"], 0
threading.Thread(target=bystander, daemon=True).start()
gc.callbacks.append(watch)
while now() < end:
    region, lane = random.choice([litters, litters, collects]), random.randrange(len(LANES))
    account = spent[region.__name__]
    account[0] += 1
    LANES[lane](region)
gc.callbacks.clear()
publish(spent)
