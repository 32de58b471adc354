"""The calibration programs, and what it means when a profiler gets one of them wrong."""

import ast
from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from truthprof import probe
from truthprof.errors import TruthprofError

FOLDER = Path(probe.__file__).parent / "known-programs"


class Bias(StrEnum):
    SAFEPOINT = "safepoint"
    CALL_OVERHEAD = "call overhead"
    ALIASING = "aliasing"
    BLIND_TO_WAITING = "blind to waiting"
    TORN_STACKS = "torn stacks"
    CALLER_AVERAGING = "caller averaging"
    STALE_NAMES = "stale names"
    LATENESS = "scheduler lateness"
    WRONG_LINES = "wrong lines"
    LOST_TIME = "lost time"
    #: The shares really moved, but not towards code that makes many calls.
    DISTORTION = "distortion"
    #: An error that does not look like the one that the case was built to show.
    MISPLACED = "misplaced time"
    WRONG_CAUSE = "wrong causes"


class Need(StrEnum):
    """What a profiler must measure for a case to be fair to it."""

    WAITING = "waiting"
    THREADS = "other threads"
    PROCESSES = "child processes"
    LINES = "lines"
    CALLERS = "callers"
    CAUSES = "states and blame"


class Case(NamedTuple):
    name: str
    #: The kind of program that it stands for.
    topic: str
    #: The bias that is shown if the `victims` get less than their due. With none named, any error shows it.
    lie: Bias
    victims: tuple[str, ...] = ()
    needs: tuple[Need, ...] = ()
    #: The regions that make many Python calls, and those that sleep.
    calling: tuple[str, ...] = ()
    sleeping: tuple[str, ...] = ()
    #: By function: the only functions of this program that can call it, and the only region that it can be under.
    callers: Mapping[str, tuple[str, ...]] = {}
    regions: Mapping[str, str] = {}
    #: Whether the profiler must share one CPU with the program. Otherwise it is luck whether it does.
    one_cpu: bool = False
    #: The metric that is judged, if it is not time. With `state`, the regions are what the samples were doing.
    metric: str = ""

    @property
    def script(self) -> Path:
        return FOLDER / f"{self.name}.py"


@cache
def function_lines(script: Path) -> dict[str, range]:
    """The lines of each function, from its `def` on."""
    nodes = ast.parse(script.read_bytes()).body
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    return {node.name: range(node.lineno, (node.end_lineno or 0) + 1) for node in functions}


_CALLERS = (Need.CALLERS,)
CASES = [
    Case("plain", "plain loops", Bias.MISPLACED),
    Case("lines", "lines", Bias.WRONG_LINES, needs=(Need.LINES,)),
    Case("safepoint", "native code", Bias.SAFEPOINT, ("guilty",)),
    Case("gil", "native code", Bias.SAFEPOINT, ("keeps_gil",)),
    Case("native", "native code", Bias.SAFEPOINT, ("multiplies",)),
    Case("lockstep", "periodic work", Bias.ALIASING),
    Case(
        "waiting", "waiting", Bias.LATENESS, ("computes",), (Need.WAITING,), sleeping=("sleeps", "polls"), one_cpu=True
    ),
    Case("after_wake", "waiting", Bias.LATENESS, ("early", "late"), (Need.WAITING,), sleeping=("naps",), one_cpu=True),
    Case("call_bias", "calls", Bias.TORN_STACKS, ("called",), _CALLERS, ("called",), callers={"step": ("called",)}),
    Case(
        "short_calls",
        "calls",
        Bias.TORN_STACKS,
        ("churning",),
        _CALLERS,
        ("churning",),
        callers={"a1": ("churning",), "a2": ("a1",), "a3": ("a2",), "b1": ("churning",), "b2": ("b1",), "b3": ("b2",)},
    ),
    Case("recursion", "calls", Bias.TORN_STACKS, ("deep",), _CALLERS, ("deep",), callers={"down": ("down", "deep")}),
    Case(
        "unwinding",
        "calls",
        Bias.TORN_STACKS,
        ("catches",),
        _CALLERS,
        ("catches",),
        callers={"fail": ("fail", "catches")},
    ),
    Case("library", "calls", Bias.TORN_STACKS, ("compares", "sums"), _CALLERS, ("compares", "sums")),
    Case("callers", "call paths", Bias.CALLER_AVERAGING, ("once",), _CALLERS, ("often",)),
    Case(
        "dispatch", "call paths", Bias.CALLER_AVERAGING, needs=_CALLERS, regions={"parse": "reader", "render": "writer"}
    ),
    Case(
        "code_churn",
        "generated code",
        Bias.STALE_NAMES,
        needs=_CALLERS,
        regions={"made_left": "left", "made_right": "right"},
    ),
    Case(
        "generators",
        "generators and asyncio",
        Bias.TORN_STACKS,
        ("piped",),
        _CALLERS,
        ("piped",),
        callers={"source": ("double", "piped"), "double": ("double", "piped")},
    ),
    Case("coroutines", "generators and asyncio", Bias.TORN_STACKS, ("switching",), _CALLERS, ("switching",)),
    Case("collection", "memory and buffers", Bias.SAFEPOINT, ("collects",), calling=("litters",)),
    Case("first_touch", "memory and buffers", Bias.SAFEPOINT, ("touches",)),
    Case("freeing", "memory and buffers", Bias.SAFEPOINT, ("drops",)),
    Case("flush", "memory and buffers", Bias.SAFEPOINT, ("overflows",), calling=("fills",)),
    Case("crowd", "many idle threads", Bias.MISPLACED),
    Case("contention", "busy threads", Bias.MISPLACED, needs=(Need.THREADS, Need.WAITING), sleeping=("naps",)),
    Case(
        "pool",
        "processes",
        Bias.TORN_STACKS,
        ("calls",),
        (Need.PROCESSES, Need.WAITING, *_CALLERS),
        ("calls",),
        callers={"step": ("calls",)},
    ),
    *(
        Case(name, "states and blame", Bias.WRONG_CAUSE, needs=(Need.CAUSES,), metric=metric)
        for name, metric in [
            ("states", "state"),
            ("lock_blame", "lock-blame"),
            ("gil_blame", "gil-blame"),
            ("gc_share", "gc"),
        ]
    ),
]


def select_cases(names: Sequence[str]) -> list[Case]:
    """With no names, all of them."""
    if unknown := set(names) - {case.name for case in CASES}:
        raise TruthprofError(
            f"there is no case called {min(unknown)}; choose from {', '.join(c.name for c in CASES)}", 2
        )
    return [case for case in CASES if case.name in names or not names]
