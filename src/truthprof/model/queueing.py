"""Reconciles the kernel's count of a thread's time in the run queue with the samples that saw it there.

A thread queues when it is preempted, or when it has just woken and is still inside its blocking call. The kernel
gives only the sum, and one factor for both kinds would move time between unrelated lines, because
- our timer also fires the sleeps that are about to end, so too many samples see a thread that has just woken;
- on a loaded machine, recent kernels count some sleep as queueing.
"""

from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Flags, Floats, divide, sum_by
from truthprof.model.profile import LATE, Samples
from truthprof.model.vocabulary import State


class Queueing(NamedTuple):
    #: By thread, the share of the kernel's count to believe.
    believed: Floats
    #: By row, a factor that sets the two kinds in the right proportion.
    factor: Floats
    #: By row, the share of its weight that could belong to the other kind.
    doubt: Floats


def reconcile(samples: Samples, held: Flags, counted: Floats, off_cpu: Floats) -> Queueing:
    """`counted` is each thread's time in the queue, and `off_cpu` that plus its sleep, both without `held` rows."""
    wall = samples.weights["wall"]
    running, queued, waiting = (samples.state == state for state in State)

    def by_thread(values: Floats) -> Floats:
        return sum_by(samples.thread, values * ~held, len(counted))

    blocking = sum_by(samples.stack, wall * waiting - wall * running, 0) > 0
    just_woken = queued & blocking[samples.stack]
    seen_preempted, seen_woken = by_thread(wall * (queued & ~just_woken)), by_thread(wall * just_woken)
    missed = by_thread(samples.lateness * (samples.lateness > LATE))
    counted, off_cpu = np.maximum(counted, 0), np.maximum(off_cpu, 0)

    # Punctual samples are unbiased, so the kernel may overrule them only by as much as lateness explains.
    scale = divide(off_cpu, by_thread(wall * ~running))
    by_samples = seen_preempted * scale
    by_kernel = counted * divide(seen_preempted, seen_preempted + seen_woken, 1)
    by_kernel = np.maximum(by_kernel, np.minimum(seen_preempted, counted))
    preempted = np.clip(by_kernel, by_samples - missed, by_samples + missed)
    woken = np.clip(counted - preempted, 0, seen_woken * scale + missed)

    factor = np.where(
        just_woken, divide(woken, seen_woken)[samples.thread], divide(preempted, seen_preempted)[samples.thread]
    )
    unsure = divide(np.minimum(missed, woken), woken) * (seen_preempted > 0)
    return Queueing(
        divide(preempted + woken, counted, 1),
        np.where(queued & ~held, factor, 1),
        unsure[samples.thread] * (just_woken & ~held),
    )
