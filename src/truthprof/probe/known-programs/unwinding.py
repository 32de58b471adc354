"""Exceptions that unwind a few frames. A tracing hook is called for each frame that they pass."""

from _clock import race


def fail(depth: int) -> None:
    if not depth:
        raise ValueError
    fail(depth - 1)


def catches() -> None:
    for _ in range(400):
        try:  # noqa: SIM105
            fail(5)
        except ValueError:
            pass


def steady() -> None:
    for _ in range(30_000):
        pass


race(catches, steady)
