"""Long calls into C, and arithmetic on huge integers. No signal handler can run until they return."""

import zlib

from _clock import race

HUGE = 7**15_000
TEXT = bytes(range(256)) * 400


def multiplies() -> int:
    return HUGE * HUGE


def compresses() -> None:
    zlib.compress(TEXT)


def interprets() -> None:
    for _ in range(25_000):
        pass


race(multiplies, compresses, interprets)
