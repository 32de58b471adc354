"""Makes chosen code take a chosen share longer, and keeps its own account of how much longer it really took.

Each visit is timed, and then the thread spins for that share of it. All of this runs as operators on C objects, so a
profiler finds no new frame, call or safepoint.
"""

import _thread
import ast
import builtins
import functools
import mmap
import operator
import os
import tempfile
import time
from collections.abc import Sequence
from itertools import repeat
from typing import Any

from .instrumenter import instrument
from .rewriting import Bracket, Site, rewrite

#: What is kept for each site, as doubles; times are nanoseconds. What is added includes the bookkeeping.
COLUMNS = ("visits", "base", "added")
#: Smaller debts are saved up, since the spin has a cost of its own.
_SHORTEST_SPIN = 50_000
_TRIALS, _VISITS_IN_A_TRIAL = 9, 100

_COUNT = "{G}.totals[{visits}] += 1"
# A thread's clock, less `claimed`, stands still while a site inside the current one runs. So no time is paid for twice.
_ENTER = """
if {T}.open is None: {T}.seen = {G}.spun
{T}.open = (+{G} - {T}.claimed, {T}.open)
"""
# The spins of other threads, which hold the GIL, are not paid for either. That would compound without end.
_LEAVE = """
{T}.left = +{G}
{T}.time = {T}.left - {T}.claimed - {T}.open[0] - {inside}
{T}.claimed = {T}.left - {T}.open[0] - {inside}
{T}.open = {T}.open[1]
{G}.totals[{visits}] += 1
{G}.totals[{base}] += {T}.time
{G}.owed[{site}] += {share} * ({T}.time - {G}.spun + {T}.seen)
if {G}.owed[{site}] > {shortest}:
    {T}.due = {T}.left + {G}.owed[{site}]
    True in {G}.overdue
    {G}.spun += +{G} - {T}.left
{T}.seen = {G}.spun
{T}.time = +{G} - {T}.left + {untimed}
{G}.owed[{site}] -= {T}.time
{G}.totals[{added}] += {T}.time
{T}.claimed += {T}.time
"""
_NAMES = {"G": "__truthprof__", "T": "__truthprof_thread__"}


class _PerThread(_thread._local):
    open, claimed, seen = None, 0, 0


class _Shared:
    """`+shared` reads the clock. `True in shared.overdue` spins until the thread's `due`."""

    __slots__ = ("overdue", "owed", "spun", "totals")
    __pos__ = time.perf_counter_ns

    def __init__(self, thread: _PerThread, sites: int) -> None:
        self.overdue = map(operator.ge, iter(time.perf_counter_ns, None), map(getattr, repeat(thread), repeat("due")))
        self.owed, self.spun = [0.0] * sites, 0
        self.totals: Any = [0.0] * sites * len(COLUMNS)


def start(sites: Sequence[Sequence[Any]], share: float | None, folder: str) -> None:
    """With no `share`, visits are only counted. Each process keeps its totals in a file of its own in `folder`."""
    chosen = [Site(*site) for site in sites]
    thread = _PerThread()
    shared = _Shared(thread, len(chosen))
    vars(builtins).update({_NAMES["G"]: shared, _NAMES["T"]: thread})

    def open_totals() -> None:
        # A shared mapping needs no writing out, however the process ends.
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.truncate(8 * len(chosen) * len(COLUMNS))
            shared.totals = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")

    @functools.cache
    def prepare() -> tuple[float, float]:
        open_totals()
        os.register_at_fork(after_in_child=open_totals)
        return (0, 0) if share is None else _own_cost()

    def brackets_for(file: str) -> list[Bracket]:
        return [_bracket(site, number, share, *prepare()) for number, site in enumerate(chosen) if site.file == file]

    instrument({site.file for site in chosen}, brackets_for)


def _bracket(site: Site, number: int, share: float | None, untimed: float, inside: float) -> Bracket:
    fields: dict[str, Any] = {name: number * len(COLUMNS) + place for place, name in enumerate(COLUMNS)}
    fields |= _NAMES | {
        "site": number,
        "share": share,
        "untimed": untimed,
        "inside": inside,
        "shortest": _SHORTEST_SPIN,
    }
    if share is None:
        return Bracket(site, _COUNT.format(**fields))
    return Bracket(site, _ENTER.format(**fields), _LEAVE.format(**fields))


def _own_cost() -> tuple[float, float]:
    """What a bracket adds to an empty function without timing it, and how much of that it takes for the function."""
    tree = ast.parse("def bracketed(): pass\ndef bare(): pass")
    rewrite(tree, [_bracket(Site("", 1, 1, True), 0, 0, 0, 0)])
    thread = _PerThread()
    shared = _Shared(thread, 1)
    shared.totals = memoryview(bytearray(8 * len(COLUMNS))).cast("d")
    space: dict[str, Any] = {_NAMES["G"]: shared, _NAMES["T"]: thread}
    exec(compile(tree, "<truthprof>", "exec"), space)

    def trial(function: Any) -> tuple[float, float]:
        _, base, added = shared.totals
        began = time.perf_counter_ns()
        for _ in range(_VISITS_IN_A_TRIAL):
            function()
        ended = time.perf_counter_ns()
        return ended - began - (shared.totals[2] - added), shared.totals[1] - base

    (untimed, inside), (bare, _) = (
        sorted(trial(space[name]) for _ in range(_TRIALS))[_TRIALS // 2] for name in ("bracketed", "bare")
    )
    return (untimed - bare) / _VISITS_IN_A_TRIAL, inside / _VISITS_IN_A_TRIAL
