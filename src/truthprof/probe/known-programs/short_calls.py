"""Calls far shorter than a remote read. A sampler that reads a moving stack tears them, or drops them."""

from _clock import race


def a3(x: int) -> int:
    return x + 1


def a2(x: int) -> int:
    return a3(x) + 1


def a1(x: int) -> int:
    return a2(x) + 1


def b3(x: int, y: int = 0, z: int = 0) -> int:
    return x + 1


def b2(x: int, y: int = 0, z: int = 0, w: int = 0) -> int:
    return b3(x) + 1


def b1(x: int, y: int = 0) -> int:
    return b2(x) + 1


def churning() -> None:
    for i in range(2_000):
        a1(i)
        b1(i)


def steady() -> None:
    for _ in range(35_000):
        pass


race(churning, steady)
