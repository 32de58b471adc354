"""Pretends that chosen code is faster, by holding everything else back while it runs. docs/causal.md has the rules."""

from collections.abc import Sequence
from typing import Any


def start(board: Sequence[Any], targets: Sequence[str], progress: Sequence[str], everywhere: bool) -> None:
    """With `everywhere`, all of the user's own code is made ready to be a target."""
    import builtins

    from ..progress import POINTS
    from . import brackets, waits
    from .board import Board
    from .clock import Clock
    from .points import Points

    try:
        clock = Clock(Board(*board))
    except OSError:  # truthprof has gone, or this process may not reach it.
        return
    points = vars(builtins)[POINTS] = Points(clock)
    waits.intercept(clock, points)
    brackets.install(clock, points, targets, progress, everywhere)
