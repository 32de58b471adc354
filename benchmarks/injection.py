"""How close injected slowdowns come to their targets, and truthprof's slopes on three pyperformance programs."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyperformance
from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge, python

from truthprof.experiments.injection import Injection, statements_of

SUITE = Path(pyperformance.__file__).parent / "data-files/benchmarks"
#: With the loops that make each take about two seconds.
BENCHMARKS = {"raytrace": 10, "richards": 60, "chaos": 45}


def sizes():
    program = PROGRAMS / "self_timed.py"
    sites = [site for site, _ in statements_of(str(program)) if site.is_function]
    for version in ["3.11", "3.13", "3.15"]:
        bare = json.loads(subprocess.check_output([python(version), program]))
        for share in (0.5, 1, 1.5):
            with tempfile.TemporaryDirectory() as folder:
                environment = os.environ | Injection(sites, share, Path(folder)).environment
                slowed = json.loads(subprocess.check_output([python(version), program], env=environment))
            for name, figures in slowed.items():
                achieved = figures["ratio"] / bare[name]["ratio"] - 1
                what = f"{version}, {name} ({1e6 * figures['seconds']:.0f} µs), +{share:.0%} gave +{achieved:.1%}"
                judge(f"{what}, off by", 100 * abs(achieved / share - 1), 5, "%")


def slopes():
    for name, loops in BENCHMARKS.items():
        program = [SUITE / f"bm_{name}/run_benchmark.py", "--worker", f"--loops={loops}", "--values=1", "--warmups=0"]
        command = [TRUTHPROF, "audit", "--json", "--profiler", "truthprof", "--", sys.executable, *program]
        (audit,) = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["profilers"]
        for result in audit["targeted"]:
            slope, margin = result["slope"], result["interval"][1] - result["slope"]
            what = f"{name}, {result['kind']} {result['function']}:{result['line']}, slope {slope:.3f} ± {margin:.3f}"
            judge(f"{what}, off by", abs(slope - 1), 0.05)
        if uniform := audit["uniform"]:
            print(
                f"        {name}, all slowed by {uniform['achieved']:.0%}: shares moved {uniform['moved']:.1f} points"
            )


if __name__ == "__main__":
    describe_machine()
    sizes()
    slopes()
    finish()
