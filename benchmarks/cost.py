"""What each profiler takes from the program, side by side. Needs an otherwise idle machine."""

import argparse
import json
import math
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import PROGRAMS, TOOLS, TRUTHPROF, describe_machine, finish, judge, python

RATE = 1000
WARM_UP, EASED_AFTER = 0.5, 12
#: Seconds beyond its due end after which a run is given up, and shown as nan.
PATIENCE = 4
#: Other guests of the host can triple any cost for seconds on end. So this quantile of the windows counts.
CALM = 0.2
#: What these take does not depend on the stack, so their runs are pooled.
FLOORS = ("bare", "empty wake-up", "and two reads")
#: Depth of the stack, and idle threads.
SHAPES = {"shallow": (0, 0), "depth 25": (25, 0), "depth 100": (100, 0), "changing": (-1, 0), "200 idle": (0, 200)}


def contenders(scratch):
    """Each prefix runs a script. py-spy cannot read 3.15, so truthprof runs beside it on 3.13 too."""
    out, old, new = scratch / "out", python("3.13"), python("3.15")
    ours = [TRUTHPROF, "run", "--rate", RATE, "-o", scratch / "out.tprof", "--"]
    return {
        "bare": [new],
        "empty wake-up": [sys.executable, PROGRAMS / "empty_wakeup.py", new],
        "and two reads": [sys.executable, PROGRAMS / "empty_wakeup.py", "--reading", new],
        "truthprof, 3.15": [*ours, new],
        "3.15 --blocking": [
            new, "-m", "profiling.sampling", "run", "--blocking", "-a", "-r", RATE, "--collapsed", "-o", out
        ],
        "truthprof, 3.13": [*ours, old],
        "py-spy, 3.13": [TOOLS / "py-spy", "record", "-r", RATE, "-f", "raw", "-o", out, "--", old],
        "truthprof, 3.11": [*ours, python("3.11")],
    }  # fmt: skip


def measure(prefix, program, arguments, scratch):
    result = scratch / "result.json"
    result.unlink(missing_ok=True)
    command = [str(part) for part in [*prefix, PROGRAMS / program, *arguments, result]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0) as tool:
        try:
            output = tool.communicate(timeout=arguments[0] + arguments[-1] + PATIENCE)[0].decode()
        except subprocess.TimeoutExpired:
            os.killpg(tool.pid, signal.SIGKILL)
            return defaultdict(lambda: math.nan)
    figures = json.loads(result.read_text())
    # A peer that cannot keep up takes fewer samples, and each then costs that much more.
    achieved = re.search(r"Sample rate: ([\d,.]+)", output)
    return figures | {"samples": float(achieved[1].replace(",", "")) if achieved else RATE}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.6)
    args = parser.parse_args()
    describe_machine()

    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tools = contenders(scratch)
        jobs = [(tool, shape) for tool in tools for shape in [*SHAPES, "cache"]] * args.rounds
        random.shuffle(jobs)
        for tool, shape in jobs:
            program, extra = (
                ("gaps.py", (*SHAPES[shape], WARM_UP)) if shape in SHAPES else ("cache_heavy.py", (WARM_UP,))
            )
            runs[tool, shape].append(measure(tools[tool], program, [args.seconds, *extra], scratch))
        by_default = [TRUTHPROF, "run", "-o", scratch / "out.tprof", "--", python("3.15")]
        for shape in ["shallow", "depth 100"]:
            runs["eased", shape].append(measure(by_default, "gaps.py", [8, *SHAPES[shape], EASED_AFTER], scratch))

    def median(tool, shape, figure):
        return np.median(np.hstack([run[figure] for run in runs[tool, shape]]))

    def lost(tool, shape):
        shapes = SHAPES if tool in FLOORS else [shape]
        return np.quantile(np.hstack([run["lost"] for each in shapes for run in runs[tool, each]]), CALM)

    def cost(tool, shape):
        return 1e6 * (lost(tool, shape) - lost("bare", shape)) / median(tool, shape, "samples")

    print(f"{'µs taken per sample':20}", *(f"{shape:>10}" for shape in SHAPES), "  migrations/s  throughput lost")
    for tool in tools:
        same_python = "3.13" not in tool and "3.11" not in tool
        slowed = 1 - median(tool, "cache", "rate") / median("bare", "cache", "rate")
        costs = (f"{cost(tool, shape):10.1f}" for shape in SHAPES)
        print(f"{tool:20}", *costs, f"{median(tool, 'shallow', 'migrations'):14.1f}", f"{slowed:16.1%}" * same_python)
    print()
    for shape in ["shallow", "depth 25", "depth 100", "changing"]:
        judge(f"{shape}, over an empty wake-up", cost("truthprof, 3.15", shape) / cost("empty wake-up", shape), 1.5)
        judge(f"{shape}, over py-spy's", cost("truthprof, 3.13", shape) / cost("py-spy, 3.13", shape), 0.1)
        judge(f"{shape}, over 3.15's", cost("truthprof, 3.15", shape) / cost("3.15 --blocking", shape), 1)
    judge("200 idle threads, over none", cost("truthprof, 3.15", "200 idle") / cost("truthprof, 3.15", "shallow"), 2)
    for shape in ["shallow", "depth 100"]:
        taken = lost("eased", shape) - lost("bare", shape)
        judge(f"{shape}, time taken once the default rate has eased", 100 * taken, 1, "%")
    finish()


if __name__ == "__main__":
    main()
