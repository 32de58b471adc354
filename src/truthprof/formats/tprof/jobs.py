"""Gives samples the labels of the requests and tests that they were taken in."""

from dataclasses import replace

import numpy as np

from truthprof.model.arrays import Floats, Ids, constant
from truthprof.model.profile import NO_JOB, Jobs, LabelSet, Samples


def join_jobs(
    samples: Samples, label_sets: list[LabelSet], numbers: Ids, start: Floats, duration: Floats, labels: Ids
) -> tuple[Samples, tuple[LabelSet, ...], Jobs]:
    """`samples.job` holds the numbers that the program gave its jobs; the result has indexes into the jobs."""
    numbers, first = np.unique(numbers, return_index=True)
    jobs = Jobs(start[first], duration[first], labels[first], np.ones(len(first), bool))
    if not len(numbers):
        return replace(samples, job=constant(NO_JOB, len(samples))), tuple(label_sets), jobs
    job = np.searchsorted(numbers, samples.job).clip(max=len(numbers) - 1)
    # A thread or task that outlives the job that started it is no longer part of it.
    moment = samples.start + samples.duration / 2 * (samples.observations > 1)
    rows = (numbers[job] == samples.job) & (moment <= (jobs.start + jobs.duration)[job])
    pairs, pair = np.unique(jobs.labels[job[rows]] * len(label_sets) + samples.labels[rows], return_inverse=True)
    both = [
        {**label_sets[of_job], **label_sets[own]}
        for of_job, own in (divmod(key, len(label_sets)) for key in pairs.tolist())
    ]
    merged = samples.labels.copy()
    merged[rows] = len(label_sets) + pair
    return replace(samples, labels=merged, job=np.where(rows, job, NO_JOB)), (*label_sets, *both), jobs
