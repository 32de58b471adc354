"""Tells `truthprof causal` what progress is. In any other run, these do next to nothing."""

import builtins

TYPE_CHECKING = False  # Spares the import of typing.
if TYPE_CHECKING:
    from .causal.points import Points

#: Where the probe leaves its tallies. It is another copy of this package, so no module is shared with it.
POINTS = "__truthprof_points__"
_points: "Points | None" = vars(builtins).get(POINTS)


def progress(name: str = "progress") -> None:
    """Marks one unit of work as done. Experiments then measure the time from one to the next."""
    if _points is not None:
        _points.reach("throughput", name)


class latency:
    """Marks an operation whose mean duration experiments are to measure.

    with truthprof.latency("checkout"):
        ...
    """

    __slots__ = ("_begun", "_name")
    _KIND = "latency"

    def __init__(self, name: str = "latency") -> None:
        self._name = name
        # Threads may share one. The sum of their durations is the same whichever end is paired with a beginning.
        self._begun: list[tuple[float, float]] = []

    def __enter__(self) -> None:
        if _points is not None:
            self._begun.append(_points.begin())

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if _points is not None:
            _points.end(self._KIND, self._name, self._begun.pop())


class RequestLatency(latency):
    """The middleware's, which counts for less than a point that the program has marked itself."""

    __slots__ = ()
    _KIND = "requests"
