"""An operator never looks for signals or drops the GIL, so a safepoint sampler bills whatever comes next."""

from _clock import race

NUMBERS = [0] * 50_000


def innocent() -> None:
    for _ in range(300):
        pass


def guilty() -> bool:
    return -1 in NUMBERS


def plain() -> None:
    for _ in range(25_000):
        pass


race(guilty, innocent, plain)
