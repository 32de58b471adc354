"""Half of the time is spent off the CPU, where some profilers see nothing."""

import select
import time

from _clock import race


def sleeps() -> None:
    time.sleep(0.0007)


def polls() -> None:
    select.select([], [], [], 0.0007)


def computes() -> None:
    for _ in range(80_000):
        pass


race(sleeps, polls, computes)
