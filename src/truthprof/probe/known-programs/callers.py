"""One callee, reached by many cheap calls and by one dear one. Sharing its time out by calls swaps them."""

from _clock import race


def work(n: int) -> None:
    for _ in range(n):
        pass


def relay(n: int) -> None:
    work(n)


def often() -> None:
    for _ in range(200):
        relay(10)


def once() -> None:
    relay(40_000)


race(often, once)
