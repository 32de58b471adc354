"""States and blame against known truth, and what suspended tasks cost the program."""

import json
import random
import statistics
import subprocess
from collections import defaultdict

from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge, python

VERSIONS = ["3.11", "3.13", "3.15"]
CASES = ["states", "lock_blame", "gil_blame", "gc_share"]


def output(*command):
    return subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL, text=True)


def accuracy(version):
    cases = [part for case in CASES for part in ("--case", case)]
    options = ["--profiler", "truthprof", "--python", python(version), "--runs", 2, "--seconds", 4, "--json"]
    for case in json.loads(output(TRUTHPROF, "audit", *options, *cases))["profilers"][0]["cases"]:
        judge(f"{version}, {case['name']}: error", case["error"], 3, " points")
        judge(f"{version}, {case['name']}: total off", abs(case["lost"]), 5, "%")


def tasks(version, pinning):
    """At the rate that a long run has, so that the tasks' cost is not lost in that of the samples."""
    ways = {"bare": [], "profiled": [TRUTHPROF, "run", "-o", "/dev/null", "--rate", 100, "--"]}
    jobs, rates = list(ways) * 4, defaultdict(list)
    random.shuffle(jobs)
    for way in jobs:
        printed = output(*pinning, *ways[way], python(version), PROGRAMS / "many_tasks.py", 10_000, 1.5)
        rates[way].append(float(printed.split()[0]))
    lost = 1 - statistics.median(rates["profiled"]) / statistics.median(rates["bare"])
    judge(f"{version}, 10,000 suspended tasks{', on one CPU' * bool(pinning)}: work lost", 100 * lost, 5, "%")


describe_machine()
for version in VERSIONS:
    accuracy(version)
for version in ["3.13", "3.15"]:
    for pinning in [[], ["taskset", "-c", "0"]]:
        tasks(version, pinning)
finish()
