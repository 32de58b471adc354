"""Makes rows of what probes have counted or sampled."""

import numpy as np

from truthprof.formats.tprof.contents import Contents
from truthprof.formats.tprof.weighing import MICROSECOND
from truthprof.model.arrays import Ids, constant
from truthprof.model.profile import Samples, rows_of


def figure_rows(contents: Contents) -> Samples:
    thread, time, name, stack, labels, job = contents.column("figures").reshape(-1, 6).copy().T
    weight, chance = contents.reals("figures").T
    weights = dict.fromkeys(contents.declared, constant(0.0, len(weight)))
    for number in np.unique(name).tolist():
        metric = contents.strings[number]
        weights[metric] = weights[metric] + weight * (name == number)
    columns = {"stack": stack, "labels": labels, "job": job, "chance": np.minimum(chance, 1)}
    return rows_of(weights, thread=sampled_threads(contents)[thread], start=time * MICROSECOND, **columns)


def sampled_threads(contents: Contents) -> Ids:
    """A probe's threads are entered apart from the sampler's. This leads from each to the one that has the name."""
    named = {thread[:2]: number for number, thread in enumerate(contents.threads) if thread.name and thread.tid}
    return np.array([named.get(thread[:2], number) for number, thread in enumerate(contents.threads)], np.int64)
