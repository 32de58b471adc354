"""Two callers hand different work to one dispatcher. Pairs of caller and callee cannot tell whose is whose."""

from collections.abc import Callable

from _clock import race


def dispatch(work: Callable[[], None]) -> None:
    work()


def parse() -> None:
    for _ in range(25_000):
        pass


def render() -> None:
    for _ in range(25_000):
        pass


def reader() -> None:
    dispatch(parse)


def writer() -> None:
    dispatch(render)


race(reader, writer)
