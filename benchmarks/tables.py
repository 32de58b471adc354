"""What a look at the tables costs, and how often its intervals hold the truth.

python benchmarks/tables.py [cost] [intervals]
"""

import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from statistics import median

from common import describe_machine, finish, judge

from truthprof.model.table_groups import add_up, grouped
from truthprof.record.table_census import Census
from truthprof.target.locate import find_runtime
from truthprof.target.procfs import read_resident

HEAPS = {
    "nothing": "None",
    "3 million small dicts": "[{'id': n} for n in range(3_000_000)]",
    "5 million tuples": "[(n, None) for n in range(5_000_000)]",
    "one dict of 5 million": "dict.fromkeys(range(5_000_000))",
}
KNOWN = """
import json, random, sys
class Key:
    compared = 0
    def __init__(self, n): self.n = n
    def __hash__(self): return hash((self.n // 3,))
    def __eq__(self, other):
        Key.compared += 1
        return self.n == other.n
groups = {
    "float": [set(map(float, range(1 + n % 60))) for n in range(20_000)],
    "complex": [dict.fromkeys(complex(k, 1) for k in range(int(random.paretovariate(1.2)))) for _ in range(100_000)],
    "Key": [{Key(k): 0 for k in range(n)} for n in range(1, 400, 2)],
}
truth = {name: {"tables": len(all), "size": sum(map(sys.getsizeof, all))} for name, all in groups.items()}
Key.compared = 0
found = sum(Key(key.n) in table for table in groups["Key"] for key in table)
truth["Key"]["equals"] = Key.compared / found - 1
"""
LOOKS = 400


@contextmanager
def standing(source):
    """A process that has run the source, and what that left in `truth`."""
    command = [sys.executable, "-c", f"{source}\nimport json\nprint(json.dumps(truth), flush=True)\ninput()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process.pid, json.loads(process.stdout.readline())
        process.communicate(b"\n")


def look_at(pid):
    census, began = Census(pid, find_runtime(pid), lambda pid, address: None), time.perf_counter()
    census.look(lambda: None)
    return census.fullest, time.perf_counter() - began


def cost():
    for name, heap in HEAPS.items():
        source = f"from time import perf_counter as now\nbegan = now()\nheap = {heap}\ntruth = now() - began"
        with standing(source) as (pid, building):
            seconds, megabytes = median(look_at(pid)[1] for _ in range(3)), read_resident(pid)[0] / 1e6
        print(f"{name}: {megabytes:.0f} MB, built in {building:.2f} s, looked at in {seconds:.3f} s")


def intervals():
    covered, sums = Counter(), Counter()
    with standing(KNOWN) as (pid, truth):
        for _ in range(LOOKS):
            look = look_at(pid)[0]
            groups = grouped((seen.table for seen in look.tables), lambda table: table.key_type.name)
            for name, figures in truth.items():
                for figure, true in figures.items():
                    estimate = getattr(add_up(groups[name], look.gap), figure)
                    covered[name, figure] += estimate.low <= true <= estimate.high
                    sums[name, figure] += estimate.value / true
    for (name, figure), count in covered.items():
        print(f"        {figure} of {name}: mean estimate is {sums[name, figure] / LOOKS:.3f} of the truth")
        judge(f"intervals that miss the {figure} of {name}", 100 - 100 * count / LOOKS, 10, "%")


describe_machine()
for part in sys.argv[1:] or ["cost", "intervals"]:
    {"cost": cost, "intervals": intervals}[part]()
finish()
