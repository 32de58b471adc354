"""Lets a program sample a quantity of its own, with stacks."""

import _random
import math
import os
import sys
import time
from threading import get_native_id

_USUAL_MEANS = {"bytes": 1 << 16, "seconds": 0.001}
_LONGEST_NAME = 100
#: Seconds. How long to wait for a recorder; and when to try again if there was none, or one that did not answer.
_PATIENCE, _RETRY_AFTER, _SHUN_FOR = 2, 0.05, 60
_chance = _random.Random()  # Our own, so that a seeded program draws what it would have drawn.
_draw, _now = _chance.random, time.perf_counter
_retry_at = 0.0


class Event:
    """A new metric. Each `mean` units that are recorded bring about one sample of the stack.

    compressed = truthprof.Event("compress", unit="bytes", mean=1 << 20)
    compressed.record(len(data))
    """

    __slots__ = ("_definition", "_mean")

    def __init__(self, name: str, unit: str = "count", mean: float | None = None) -> None:
        """Any unit but "bytes" and "seconds" is shown as a count. With no `mean`, it adapts to the cost."""
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= len(name) <= _LONGEST_NAME):
            raise ValueError(f"an event's name must be 1 to {_LONGEST_NAME} printable characters, not {name!r}")
        if mean is not None and not 1e-9 <= mean <= 1e18:
            raise ValueError(f"an event's mean must be from 1e-9 to 1e18, not {mean!r}")
        self._mean = float(mean or _USUAL_MEANS.get(unit, 1))
        self._definition = f"{self._mean} {mean is not None:d} {unit if unit in _USUAL_MEANS else 'count'} {name}"

    def record(self, amount: float = 1) -> None:
        """An amount that is not above zero is passed over."""
        # With no state to update, it is right in any number of threads.
        if _draw() * (mean := self._mean) < amount:
            self._sample(amount, mean)

    def _sample(self, amount: float, mean: float) -> None:
        global _retry_at
        if (began := _now()) < _retry_at:
            return
        message = f"{get_native_id()} {float(amount)} {mean} {self._definition}"
        if answer := _line.call("event", message.encode(), _PATIENCE):
            self._mean = float(answer)
        else:
            _retry_at = _now() + (_RETRY_AFTER if _now() - began < _PATIENCE / 2 else _SHUN_FOR)


if sys.platform == "linux":
    from .line import Line

    _line = Line()
    os.register_at_fork(after_in_child=_chance.seed)
else:
    _retry_at = math.inf
