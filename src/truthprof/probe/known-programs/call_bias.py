"""The same arithmetic, inline and behind calls. A tracing hook inflates the calls."""

from _clock import race


def step(x: int) -> int:
    return x + 1


def inline() -> None:
    x = 0
    for _ in range(10_000):
        x = x + 1


def called() -> None:
    x = 0
    for _ in range(5_000):
        x = step(x)


race(inline, called)
