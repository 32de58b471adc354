"""Pretends that chosen code is faster, by holding everything else back while it runs. docs/causal.md has the rules."""

import builtins
from collections.abc import Sequence
from typing import Any


def start(board: Sequence[Any], wishes: Sequence[Any]) -> None:
    try:
        # Not at the top, since truthprof itself imports the board.
        from ..places import Wishes
        from ..progress import POINTS
        from . import brackets, waits
        from .board import Board
        from .clock import Clock
        from .points import Points

        clock = Clock(Board(*board))
    except (OSError, ImportError):  # truthprof has gone or is out of reach, or this interpreter has no ctypes.
        return
    points = vars(builtins)[POINTS] = Points(clock)
    waits.intercept(clock, points)
    brackets.install(clock, points, Wishes(*wishes))
