"""Short-lived code objects reuse each other's addresses. A cache keyed by address misnames them."""

from types import FunctionType

from _clock import race


def template(n: int) -> None:
    for _ in range(n):
        pass


CODE = getattr(template, "__wrapped__", template).__code__  # A profiler may have decorated it.


def renamed(name: str) -> FunctionType:
    return FunctionType(CODE.replace(co_name=name, co_qualname=name), globals())


def left() -> None:
    renamed("made_left")(15_000)


def right() -> None:
    renamed("made_right")(45_000)


race(left, right)
