"""Gives the samples of a recording their wall and CPU time. docs/architecture.md explains the steps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truthprof.formats.tprof.contents import Contents
from truthprof.model.arrays import Flags, Floats, Ids, constant, sum_by
from truthprof.model.calibration import Calibrated, KernelTimes, calibrate
from truthprof.model.profile import Samples, rows_of
from truthprof.model.stacks import NO_STACK, Stacks
from truthprof.model.vocabulary import NO_PYTHON_FRAME, UNREAD, State

MICROSECOND = np.float64(1e-6)
_LONGEST_INTERRUPT = 30e-6
#: A thread that began to run after the instant says little about it. Calibration gives the rest of the weight to
#: the state that the thread was really in.
_OVERTAKEN_WEIGHT = 0.02


class Weighed(NamedTuple):
    samples: Samples
    kernel_gap: float | None
    cost: float | None


def weigh(contents: Contents, stacks: Stacks) -> Weighed:
    """Time that no sample saw gets the stack that is numbered after the last of `stacks`."""
    taken, clocks = contents.samples.samples(), contents.samples.clocks()
    contents.check(taken, clocks)
    fresh, block = _fresh_samples(contents, taken, stacks), taken["stretch"]
    holds, hold_block = _holds(contents, fresh, block)
    samples = Samples.joined(fresh, holds)
    stretch, kernel = _kernel_times(contents, samples.thread, np.append(block, hold_block), clocks)
    calibrated = calibrate(samples, stretch, np.arange(len(samples)) >= len(fresh), kernel, len(contents.threads))
    samples = Samples.joined(calibrated.samples, _unsampled(contents, calibrated, len(stacks)))
    worthwhile = _worth_keeping(contents, samples, fresh, stacks)
    cost = _cost(contents, fresh, int(taken["paused"].sum()), float(contents.until * MICROSECOND))
    return Weighed(samples if worthwhile.all() else samples.select(worthwhile), calibrated.kernel_gap, cost)


def _stacks_named(contents: Contents, name: str, stacks: Stacks) -> Flags:
    named = np.array([frame.function == name and not frame.file for frame in contents.frames], bool)
    return stacks.containing(named)


def _fresh_samples(contents: Contents, taken: dict[str, Ids], stacks: Stacks) -> Samples:
    thread, state, stack = taken["thread"], taken["state"], taken["stack"]
    span, late, paused = (taken[name] * MICROSECOND for name in ("span", "late", "paused"))
    unpaused = np.maximum(span - paused, MICROSECOND)
    unpaused *= np.where(taken["overtaken"], _OVERTAKEN_WEIGHT, 1)
    return rows_of(
        start=taken["start"] * MICROSECOND,
        duration=span,
        thread=thread,
        stack=stack,
        state=state,
        observations=np.ones(len(span)),
        lateness=late,
        doubt=_stacks_named(contents, UNREAD, stacks)[stack].astype(np.float64),
        labels=taken["labels"],
        job=taken["job"],
        cause=taken["cause"],
        holder=taken["resource"] if contents.facts.metrics else constant(NO_STACK, len(span)),
        step=np.cumsum(taken["step"] | (np.diff(thread, prepend=-1) != 0)),
        # No instant falls within our own pause, so it is moved back to the sample that caused it.
        weights={"wall": unpaused + np.roll(paused, -1), "cpu": unpaused * (state == State.RUNNING)},
    )


def _holds(contents: Contents, fresh: Samples, block: Ids) -> tuple[Samples, Ids]:
    """A thread keeps a sample's stack and state until its next sample or its end."""
    ending = np.where(contents.column("ending") < 0, contents.until, contents.column("ending")) * MICROSECOND
    has_next = np.append(fresh.thread[1:] == fresh.thread[:-1], False)[: len(fresh)]
    start = fresh.start + fresh.duration
    duration = np.where(has_next, np.roll(fresh.start, -1), ending[fresh.thread]) - start
    holds = replace(
        fresh,
        start=start,
        duration=duration,
        observations=np.maximum(duration / np.maximum(fresh.duration, MICROSECOND), 1),
        lateness=np.zeros_like(start),
        weights={"wall": duration, "cpu": np.zeros_like(start)},
    )
    real = duration > MICROSECOND
    return holds.select(real), np.where(has_next, np.roll(block, -1), block)[real]


def _kernel_times(contents: Contents, thread: Ids, block: Ids, clocks: Ids) -> tuple[Ids, KernelTimes]:
    """Each thread's share of each block is a stretch. Returns each row's, and the kernel's times for all."""
    clock_block, clock_thread, *times = clocks.T
    blocks = max(contents.samples.stretches, 1)
    keys = np.append(thread * blocks + block, clock_thread * blocks + clock_block)
    stretches, stretch = np.unique(keys, return_inverse=True)
    sums = (sum_by(stretch[len(thread) :], time * MICROSECOND, len(stretches)) for time in times)
    return stretch[: len(thread)], KernelTimes(stretches // blocks, *sums)


def _unsampled(contents: Contents, calibrated: Calibrated, stack: int) -> Samples:
    """Rows for time that the kernel counted and no sample saw, each as long as its thread's life."""
    samples, count = calibrated.samples, len(contents.threads)
    birth, death = np.full(count, contents.until * MICROSECOND), np.zeros(count)
    np.minimum.at(birth, samples.thread, samples.start)
    np.maximum.at(death, samples.thread, samples.start + samples.duration)
    before_found = contents.column("unseen") * MICROSECOND
    nothing, running = np.zeros(count), np.full(count, State.RUNNING)

    def rows(start: Floats, end: Floats, state: Ids, wall: Floats, cpu: Floats) -> Samples:
        duration, weights = np.maximum(end - start, MICROSECOND), {"wall": wall, "cpu": cpu}
        columns = {"thread": np.arange(count), "stack": np.full(count, stack), "observations": nothing}
        return rows_of(weights, start=start, duration=duration, state=state, doubt=nothing + 1, **columns)

    parts = [rows(np.maximum(birth - before_found, 0), birth, running, before_found, before_found)]
    for state in State:
        cpu = calibrated.unsampled_cpu if state is State.RUNNING else nothing
        parts.append(rows(birth, death, np.full(count, state), calibrated.unsampled_wall[:, state], cpu))
    return Samples.joined(*parts)


def _worth_keeping(contents: Contents, samples: Samples, fresh: Samples, stacks: Stacks) -> Flags:
    """A thread that never ran Python, such as a BLAS worker, counts only while it runs."""
    in_python = ~_stacks_named(contents, NO_PYTHON_FRAME, stacks)[fresh.stack]
    python_thread = sum_by(fresh.thread, in_python, len(contents.threads)) > 0
    weighty = samples.weights["wall"] + samples.weights["cpu"] > 0
    running: Flags = samples.state == State.RUNNING
    return weighty & (python_thread[samples.thread] | running)


def _cost(contents: Contents, fresh: Samples, paused: int, elapsed: float) -> float | None:
    running = fresh.state == State.RUNNING
    if not running.any():
        return 0.0 if len(fresh) else None
    # The timer's interrupt comes before the pause that the kernel reports. A prompt wake-up shows its length.
    interrupt = min(float(np.quantile(fresh.lateness[running], 0.25)), _LONGEST_INTERRUPT)
    taken = (paused + contents.last_pauses) * MICROSECOND + interrupt * running.sum() * contents.samples.thinning
    return float(taken / max(fresh.duration[running].sum(), elapsed))
