"""Works out the metrics beyond wall and CPU time, from the causes, holders and events in a recording."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Flags, Floats, Ids, constant, sum_by
from truthprof.model.blame import Tenures, assign
from truthprof.model.profile import Samples, rows_of
from truthprof.model.stacks import NO_STACK
from truthprof.model.vocabulary import TASK_WALL, Cause, State, Unit

#: A callback of an event loop that runs for this long, and is seen this often, blocks the loop.
_LONG_STEP, _SEEN_OFTEN = 0.02, 3
#: One that lasts nearly the whole recording is just a program, as a notebook's cell is.
_NEARLY_ALL = 0.9
_BLOCKING_CALLS = (Cause.IO, Cause.POLL, Cause.SLEEP, Cause.LOCK, Cause.IDLE)


class Events(NamedTuple):
    """Rows that weigh in one metric alone."""

    thread: Ids
    start: Floats
    duration: Floats
    metric: Ids
    stack: Ids
    labels: Ids
    job: Ids
    doubt: Floats
    weight: Floats


def with_waits(samples: Samples, tenures: Tenures, unknown_holder: int) -> Samples:
    """`samples.holder` has what each row waits for, and the result has who held that."""
    wall, waiting = samples.weights["wall"], samples.state == State.WAITING
    weights = {
        "native": _where(samples.cause == Cause.NATIVE, samples.weights["cpu"]),
        "gc": _where(samples.cause == Cause.GC, wall),
    }
    blame, holder, unknown = wall, constant(NO_STACK, len(wall)), []
    for name, cause in [("gil", Cause.GIL), ("lock", Cause.LOCK)]:
        wait = weights[f"{name}-wait"] = weights[f"{name}-blame"] = _where(waiting & (samples.cause == cause), wall)
        if wait.any():
            found = assign(samples, wait, samples.holder, tenures)
            weights[f"{name}-blame"], holder = found.caused, np.maximum(holder, found.holder)
            blame = np.maximum(blame - wait + found.unexplained, 0) + found.caused
            rows = np.flatnonzero(found.unexplained)
            count, weight = len(rows), {f"{name}-blame": found.unexplained[rows]}
            columns = {
                "stack": constant(unknown_holder, count),
                "observations": constant(0.0, count),
                "doubt": constant(1.0, count),  # Any code may be the holder.
                "holder": constant(NO_STACK, count),
            }
            unknown.append(replace(samples.select(rows), weights=weight, **columns))
    return Samples.joined(
        replace(samples, holder=holder, weights={**samples.weights, **weights, "blame": blame}), *unknown
    )


def with_loops(samples: Samples, in_task: Flags, in_callback: Flags, elapsed: float) -> Samples:
    """The flags are by stack. `samples.step` numbers the stretches in which a thread's context stayed the same."""
    wall, rows = samples.weights["wall"], in_task[samples.stack] | in_callback[samples.stack]
    blocking = rows
    if rows.any():
        length, seen = (sum_by(samples.step, column * rows, 0) for column in (samples.duration, samples.observations))
        long = ((length >= _LONG_STEP) & (seen >= _SEEN_OFTEN))[samples.step]
        in_a_call = (samples.state == State.WAITING) & np.isin(samples.cause, _BLOCKING_CALLS)
        # A loop changes context for each callback. A coroutine that is driven by hand has no loop to block.
        steps = np.bincount(
            samples.thread[np.unique(samples.step, return_index=True)[1]], minlength=samples.thread.max() + 1
        )
        blocking = (
            rows & (long | in_a_call) & (length < _NEARLY_ALL * elapsed)[samples.step] & (steps > 2)[samples.thread]
        )
    weights = {TASK_WALL: _where(in_task[samples.stack], wall), "loop-block": _where(blocking, wall)}
    return replace(samples, weights={**samples.weights, **weights})


def with_events(samples: Samples, events: Events, names: Sequence[str], metrics: Sequence[str]) -> Samples:
    """`events.metric` is an index into `names`."""
    suspended = np.array([name == TASK_WALL for name in names], bool)[events.metric]
    chosen = {metric: np.array([name == metric for name in names], bool)[events.metric] for metric in metrics}
    rows = rows_of(
        {metric: _where(flags, events.weight) for metric, flags in chosen.items()},
        **{name: column for name, column in events._asdict().items() if name not in ("metric", "weight")},
        state=suspended * np.int64(State.WAITING),
        cause=suspended * np.int64(Cause.AWAIT),
    )
    return Samples.joined(samples, rows)


def units_of(samples: Samples, looked_for: Sequence[str]) -> Mapping[str, Unit]:
    return {name: "count" if name in looked_for and name != TASK_WALL else "seconds" for name in samples.weights}


def _where(rows: Flags, weights: Floats) -> Floats:
    return weights * rows if rows.any() else constant(0.0, len(rows))
