"""A deep stack that grows and shrinks, beside a flat one. Samples of the deep one tear, or get dropped."""

import sys

from _clock import race


def down(n: int) -> int:
    return down(n - 1) + 1 if n else 0


def deep() -> None:
    for _ in range(10):
        down(600)


def flat() -> None:
    for _ in range(35_000):
        pass


sys.setrecursionlimit(5000)  # Leaves room for a profiler that wraps each function.
race(deep, flat)
