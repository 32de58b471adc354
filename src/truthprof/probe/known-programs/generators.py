"""Generator frames live on the heap, and unlink at every yield."""

from collections.abc import Iterator

from _clock import race


def source(n: int) -> Iterator[int]:
    for i in range(n):  # noqa: UP028
        yield i


def double(items: Iterator[int]) -> Iterator[int]:
    for item in items:
        yield item * 2


def piped() -> None:
    for _ in double(double(source(3_000))):
        pass


def looped() -> None:
    for i in range(9_000):
        _ = i * 2 * 2


race(piped, looped)
