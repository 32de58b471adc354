"""How far off the jobs of a large pool of threads are, against the program's own clocks."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge, python

RUNS, SIZES = 10, (60, 300, 1000)
VIEWS = {"compute": ["--metric", "cpu"], "ask_server": ["--idle"]}


def printed(*command):
    return json.loads(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)


def ratios(threads, out):
    """For each function: the estimate and the ends of its interval, over the truth."""
    truth = printed(TRUTHPROF, "run", "-o", out, "--", python("3.15"), PROGRAMS / "timed_pool.py", threads)
    for name, view in VIEWS.items():
        rows = printed(TRUTHPROF, "report", out, "--json", "--limit", 0, *view)["rows"]
        (row,) = (row for row in rows if row["function"] == name)
        yield [row[field] / truth[name] for field in ("inclusive", "low", "high")]


describe_machine()
with tempfile.TemporaryDirectory() as folder:
    for threads in SIZES:
        runs = np.array([list(ratios(threads, Path(folder, "pool.tprof"))) for _ in range(RUNS)])
        for name, (estimate, low, high) in zip(VIEWS, runs.transpose(1, 2, 0), strict=True):
            covered = ((low <= 1) & (high >= 1)).sum()
            print(f"{threads} threads, {name}: {estimate.mean():.2f} of the truth, covered in {covered} of {RUNS} runs")
            judge("off by", 100 * abs(estimate.mean() - 1), 10, "%")
finish()
