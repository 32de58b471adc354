"""Spins on the clock and adds up the gaps: the time that something else took from it.

With a DEPTH of -1, the stack is never the same for long: calls branch at random, 10 deep, under 15 that stay.

gaps.py SECONDS DEPTH IDLE_THREADS WARM_UP_SECONDS RESULT_FILE
"""

import json
import random
import re
import sys
import threading
import time
from pathlib import Path

SHORTEST_GAP = 2_000
#: Long enough to hold all of a profiler's regular work. A median over many leaves out the hypervisor's bursts.
WINDOW = 0.2


def spin(seconds):
    now, lost = time.perf_counter_ns, 0
    last = now()
    end = last + int(seconds * 1e9)
    while last < end:
        gap, last = -last, now()
        gap += last
        if gap > SHORTEST_GAP:
            lost += gap
    return lost / 1e9 / seconds


def wander(seconds):
    end = time.perf_counter_ns() + int(seconds * 1e9)
    levels["gaps"], levels["last"] = 0, time.perf_counter_ns()
    while levels["last"] < end:
        levels["branch_10_0"](random.getrandbits(10))
    return levels["gaps"] / 1e9 / seconds


def migrations():
    return int(re.search(r"nr_migrations\s*:\s*(\d+)", Path("/proc/self/sched").read_text())[1])


def measure():
    work(warm_up)
    before = migrations()
    lost = [work(WINDOW) for _ in range(round(seconds / WINDOW))]
    Path(result).write_text(json.dumps({"lost": lost, "migrations": (migrations() - before) / seconds}))


seconds, depth, idle, warm_up = float(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
result = sys.argv[5]
for _ in range(idle):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
# Distinct functions, since a recursion would let a profiler look up one code object for all of them.
levels = {"level_0": measure, "now": time.perf_counter_ns}
work, depth = (spin, depth) if depth >= 0 else (wander, 15)
LEAF = f"""
def branch_0_%d(way):
    global gaps, last
    gap = -last + (last := now())
    if gap > {SHORTEST_GAP}: gaps += gap
"""
BRANCH = "def branch_{0}_{1}(way): (branch_{2}_1 if way & 1 else branch_{2}_0)(way >> 1)"
for side in (0, 1):
    exec("\n".join([LEAF % side, *(BRANCH.format(level + 1, side, level) for level in range(10))]), levels)
for level in range(1, depth + 1):
    exec(f"def level_{level}(): level_{level - 1}()", levels)
levels[f"level_{depth}"]()
