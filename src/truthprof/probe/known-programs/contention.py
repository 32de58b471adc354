"""Two threads fight for the GIL with two that keep giving it up. The work hops between CPUs."""

import time
from concurrent.futures import ThreadPoolExecutor

from _clock import publish, time_regions


def crunches() -> None:
    for _ in range(10_000):
        pass


def grinds() -> None:
    for _ in range(40_000):
        pass


def naps() -> None:
    time.sleep(0.001)


def replies() -> None:
    for _ in range(20_000):
        pass


with ThreadPoolExecutor(4) as pool:
    jobs = [pool.submit(time_regions, *pair) for pair in [(crunches, grinds), (naps, replies)] * 2]
    publish(*[job.result() for job in jobs])
