"""Three worker processes run at once, more than a small machine has CPUs for."""

import multiprocessing
import time

from _clock import Spent, publish, time_regions


def step(x: int) -> int:
    return x + 1


def calls() -> None:
    for i in range(5_000):
        step(i)


def loops() -> None:
    for _ in range(40_000):
        pass


def worker(results: "multiprocessing.SimpleQueue[Spent]") -> None:
    time.sleep(0.5)  # Some profilers take a while to find a new process.
    results.put(time_regions(calls, loops))


if __name__ == "__main__":
    context = multiprocessing.get_context("fork")
    results: "multiprocessing.SimpleQueue[Spent]" = context.SimpleQueue()
    workers = [context.Process(target=worker, args=[results]) for _ in range(3)]
    for process in workers:
        process.start()
    parts = [results.get() for _ in workers]
    for process in workers:
        process.join()
    publish(*parts)
