"""One assignment frees a large structure, with no safepoint in it. The next code to run may get the bill."""

from _clock import race

held: list[object] = [None]


def builds() -> None:
    held[0] = list(map(float, range(20_000)))


def drops() -> None:
    held[0] = None


def follows() -> None:
    for _ in range(8_000):
        pass


race(builds, drops, follows, in_order=True)
