"""One region makes cyclic garbage, and another runs the collector. No Python frame moves while it runs."""

import gc

from _clock import race


def litters() -> None:
    for _ in range(8_000):
        cycle: list[object] = []
        cycle.append(cycle)


def collects() -> None:
    gc.collect(0)


def steady() -> None:
    for _ in range(25_000):
        pass


gc.disable()
race(litters, collects, steady, in_order=True)
