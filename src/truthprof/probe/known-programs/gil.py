"""Native work that keeps the GIL, beside native work that drops it. A sampling thread sees only the latter."""

import hashlib

from _clock import race

DATA = bytes(400_000)
NUMBERS = list(range(100_000))


def drops_gil() -> None:
    hashlib.md5(DATA, usedforsecurity=False)


def keeps_gil() -> None:
    sum(NUMBERS)


def interprets() -> None:
    for _ in range(40_000):
        pass


race(drops_gil, keeps_gil, interprets)
