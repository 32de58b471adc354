"""Runs a calibration program's regions and times each from outside.

A region lasts hundreds of microseconds, so the clock readings around it cost under 0.1% of it. Each call goes through
one of eight identical lanes, picked at random. A profiler has no reason to treat lanes differently, so its errors
between them show how large chance is for it.
"""

import json
import os
import random
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Region = Callable[[], Any]
#: By region: its calls, and then its seconds in each lane.
Spent = dict[str, list[float]]

SECONDS = float(os.environ.get("TRUTH_SECONDS", "5"))
now = time.perf_counter


def lane_0(region: Region) -> Any: return region()  # fmt: skip


def lane_1(region: Region) -> Any: return region()  # fmt: skip


def lane_2(region: Region) -> Any: return region()  # fmt: skip


def lane_3(region: Region) -> Any: return region()  # fmt: skip


def lane_4(region: Region) -> Any: return region()  # fmt: skip


def lane_5(region: Region) -> Any: return region()  # fmt: skip


def lane_6(region: Region) -> Any: return region()  # fmt: skip


def lane_7(region: Region) -> Any: return region()  # fmt: skip


LANES = [lane_0, lane_1, lane_2, lane_3, lane_4, lane_5, lane_6, lane_7]


def nothing_spent(names: Iterable[str]) -> Spent:
    return {name: [0.0] * (1 + len(LANES)) for name in names}


def time_regions(*regions: Region, in_order: bool = False) -> Spent:
    """A random order spreads any drift of the machine evenly over the regions."""
    spent = nothing_spent(region.__name__ for region in regions)
    chance, order, end = random.Random().random, list(regions), now() + SECONDS
    while now() < end:
        if not in_order:
            order.sort(key=lambda _: chance())
        for region in order:
            lane, account = int(chance() * len(LANES)), spent[region.__name__]
            start = now()
            LANES[lane](region)
            account[1 + lane] += now() - start
            account[0] += 1
    return spent


def publish(*parts: Spent) -> None:
    spent = nothing_spent(name for part in parts for name in part)
    for part in parts:
        for name, account in part.items():
            spent[name] = [old + new for old, new in zip(spent[name], account, strict=True)]
    Path(os.environ.get("TRUTH_OUT", os.devnull)).write_text(json.dumps({"spent": spent, "cpu": cpu_used()}))


def race(*regions: Region, in_order: bool = False) -> None:
    publish(time_regions(*regions, in_order=in_order))


def cpu_used() -> float:
    """By this process and its children, since this module was loaded."""
    return time.process_time() + sum(os.times()[2:4]) - _CPU_AT_START


_CPU_AT_START = time.process_time() + sum(os.times()[2:4])
