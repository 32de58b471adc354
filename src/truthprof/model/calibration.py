"""Scales each state's samples to the time that the kernel says the thread spent in that state.

That removes the bias of a sampler that gets its turn sooner in one state than in another.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Flags, Floats, Ids, divide, sum_by
from truthprof.model.profile import Samples
from truthprof.model.queueing import reconcile
from truthprof.model.vocabulary import Cause, State

#: With fewer samples than this in a window, scaling would add more error than it removes.
_ENOUGH = 20
_CHANCE, _CROWD = 3, 16


class KernelTimes(NamedTuple):
    """Seconds for each stretch of one thread's life, in order of thread and then of time."""

    thread: Ids
    on_cpu: Floats
    #: In the running state but not on a CPU: our own pauses, interrupts, the hypervisor.
    stalled: Floats
    queued: Floats


class Calibrated(NamedTuple):
    samples: Samples
    #: By thread and state, the wall time that no sample saw; by thread, the CPU time likewise.
    unsampled_wall: Floats
    unsampled_cpu: Floats
    kernel_gap: float | None


def calibrate(samples: Samples, stretch: Ids, held: Flags, kernel: KernelTimes, thread_count: int) -> Calibrated:
    """`stretch` gives each row's entry in `kernel`. `held` rows are exact: the thread did not run in them."""

    def by_stretch(values: Floats | Flags) -> Floats:
        return sum_by(stretch, values, len(kernel.thread))

    def by_thread(values: Floats) -> Floats:
        return sum_by(kernel.thread, values, thread_count)

    raw_wall, raw_cpu = samples.weights["wall"], samples.weights["cpu"]
    running = kernel.on_cpu + kernel.stalled
    queued = kernel.queued - by_stretch(raw_wall * (held & (samples.state == State.QUEUED)))
    off_cpu = by_stretch(samples.duration * ~held) - running
    queueing = reconcile(samples, held, by_thread(queued), by_thread(off_cpu))
    queued *= queueing.believed[kernel.thread]
    waiting = off_cpu - queued
    lifetime = by_thread(by_stretch(samples.duration))
    period = divide(by_thread(by_stretch(samples.duration * ~held)), by_thread(by_stretch(~held)))
    # A brief thread's samples also stand for those like it that no sample saw. The kernel's account of it does not.
    shortest = np.full(thread_count, np.inf)  # In a crowd, most of a thread's samples stand for many periods.
    np.minimum.at(shortest, samples.thread[~held], samples.duration[~held])
    lasting = lifetime >= _ENOUGH * shortest

    wall, cpu, doubt = raw_wall * queueing.factor, raw_cpu, np.maximum(samples.doubt, queueing.doubt)
    unsampled_wall, unsampled_cpu = np.zeros((thread_count, len(State))), np.zeros(thread_count)
    for state, exact in [(State.RUNNING, running), (State.QUEUED, queued), (State.WAITING, waiting)]:
        rows = ~held & (samples.state == state)
        counts, raw = by_stretch(rows), by_stretch(wall * rows)
        windows = _Windows(kernel.thread, counts)
        worthwhile = (windows.sum(counts) >= _ENOUGH) | (
            abs(windows.sum(exact - raw)) > _ENOUGH * period[windows.thread]
        )
        factor, unsampled_wall[:, state] = windows.scale(raw, exact, worthwhile, thread_count)
        wall[rows] *= factor[stretch[rows]]

        # A shortfall beyond chance is time that the sampler was blind to. It need not resemble what it saw.
        truth = np.maximum(by_thread(exact), 0)
        blind = np.maximum(truth - by_thread(by_stretch(raw_wall * rows)) - _CHANCE * np.sqrt(truth * period), 0)
        doubt[rows] = np.maximum(doubt[rows], divide(blind, truth)[samples.thread[rows]])

        if state is State.RUNNING:
            chosen = lasting[windows.thread]
            factor, unsampled_cpu = windows.scale(by_stretch(raw_cpu), kernel.on_cpu, chosen, thread_count)
            cpu = raw_cpu * factor[stretch]
            sparse = lasting & (by_thread(counts) < _ENOUGH)
            if sparse.sum() > _CROWD and by_thread(counts)[sparse].sum() >= _ENOUGH:
                rows, used = sparse[samples.thread], by_thread(kernel.on_cpu)[sparse]
                cpu[rows], unseen = _as_one_thread(raw_cpu[rows], samples.cause[rows] == Cause.NATIVE, used.sum())
                unsampled_cpu[sparse] = used * unseen

    fit = divide(lifetime, sum_by(samples.thread, wall, thread_count) + unsampled_wall.sum(axis=1), 1)
    seen = by_thread(by_stretch(raw_wall * (samples.state == State.RUNNING)) - kernel.stalled)
    on_cpu = by_thread(kernel.on_cpu)[lasting].sum()
    # The check says nothing if it misses most of the work, or if there was hardly any.
    checkable = on_cpu > max(seen[~lasting].sum(), _ENOUGH * period[lasting].min(initial=np.inf))
    return Calibrated(
        replace(samples, doubt=doubt, weights={"wall": wall * fit[samples.thread], "cpu": cpu}),
        unsampled_wall * fit[:, None],
        unsampled_cpu,
        float(seen[lasting].sum() / on_cpu - 1) if checkable else None,
    )


def _as_one_thread(raw: Floats, native: Flags, exact: float) -> tuple[Floats, float]:
    """Scales the CPU time of a crowd, in which few threads have a sample. Also gives the share that none stands for.

    Whoever has the GIL is sampled at every tick, and the others seldom. So it is they who take up the difference.
    """
    with_gil, without = float(raw[~native].sum()), float(raw[native].sum())
    rest = max(exact - with_gil, 0)
    factors = np.where(native, rest / (without or 1), (exact - rest) / (with_gil or 1))
    return raw * factors, 0 if without else rest / (exact or 1)


class _Windows:
    """Joins neighbouring stretches of a thread until they hold enough samples to be scaled together."""

    def __init__(self, threads: Ids, counts: Floats) -> None:
        before = np.cumsum(counts) - counts
        to_come = np.cumsum(sum_by(threads, counts, 0))[threads] - before
        windows, owners, filled = [], [-1], 0.0
        for thread, count, left in zip(threads.tolist(), counts.tolist(), to_come.tolist(), strict=True):
            if thread != owners[-1] or (filled >= _ENOUGH and left >= _ENOUGH):
                owners.append(thread)
                filled = 0
            filled += count
            windows.append(len(owners) - 2)
        self._of_stretch = np.array(windows, np.int64)
        self.thread = np.array(owners[1:], np.int64)

    def sum(self, values: Floats) -> Floats:
        return sum_by(self._of_stretch, values, len(self.thread))

    def scale(self, raw: Floats, exact: Floats, chosen: Flags, thread_count: int) -> tuple[Floats, Floats]:
        """The factor for each stretch, and for each thread the time that has no samples to scale."""
        raw, exact = self.sum(raw), np.maximum(self.sum(exact), 0)
        factor = np.where(chosen, divide(exact, raw, 1), 1)
        return factor[self._of_stretch], sum_by(self.thread, exact * (chosen & (raw <= 0)), thread_count)
