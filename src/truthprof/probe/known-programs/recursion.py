"""A deep stack that grows and shrinks, beside a flat one. Samples of the deep one tear, or get dropped."""

from _clock import race


def down(n: int) -> int:
    return down(n - 1) + 1 if n else 0


def deep() -> None:
    for _ in range(10):
        down(600)


def flat() -> None:
    for _ in range(35_000):
        pass


race(deep, flat)
