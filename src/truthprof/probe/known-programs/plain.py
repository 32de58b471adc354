"""Two bare loops, with nothing to trip over. It is the control."""

from _clock import race


def brief() -> None:
    for _ in range(20_000):
        pass


def lengthy() -> None:
    for _ in range(40_000):
        pass


race(brief, lengthy)
