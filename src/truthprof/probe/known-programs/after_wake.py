"""Work just after a wake-up. A sampler that shares the CPU runs late, and misses the start of each burst."""

import time

from _clock import race


def naps() -> None:
    time.sleep(0.001)


def early() -> None:
    for _ in range(30_000):
        pass


def late() -> None:
    for _ in range(30_000):
        pass


race(naps, early, late, in_order=True)
