"""Sets what `truthprof causal` predicts beside what really making each edit gains. Arguments choose programs."""

import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
from common import PROGRAMS, ROOT, TRUTHPROF, describe_machine, finish, judge, python

from truthprof.experiments.trial import Conditions, run_trial
from truthprof.model.speedups import curve_of

#: By program, the functions to speed up. After a colon comes the Python to run it with.
CASES = {
    "serial": ["parse", "fetch"],
    "pipeline": ["consume", "produce"],
    "barrier": ["long_branch", "short_branch"],
    "background": ["housekeeping", "serve"],
    "convoy": ["update", "prepare"],
    "gil": ["render", "send"],
    "fan_out": ["slow_call", "quick_call"],
    "straggler": ["large_job", "small_job"],
    "native": ["checksum", "index"],
    "parallel:3.14t": ["large_half", "small_half"],
    "sockets": ["slow_query"],
    "poller": ["pause"],
    "mess": ["consume", "produce"],
}
#: Its edit changes what other code has to do, which no speed-up stands for. It is shown, and not judged.
NOT_JUDGED = ("mess", "produce")
SPEEDUPS, ROUNDS, SECONDS, DURATION = (0, 0.25, 0.5, 1), 12, 0.4, 50
ENVIRONMENT = {"PYTHONPATH": str(ROOT / "src")}


def command(case):
    name, _, version = case.partition(":")
    return [str(python(version) if version else sys.executable), str(PROGRAMS / "causal" / f"{name}.py")]


def predict(case, *options):
    arguments = [TRUTHPROF, "causal", "--json", "--stop", *options, "--", *command(case)]
    return json.loads(subprocess.run(arguments, env=os.environ | ENVIRONMENT, capture_output=True, check=True).stdout)


def measure(case, function):
    """Fresh, unprofiled processes, in random order within each round."""
    times = np.zeros((ROUNDS, len(SPEEDUPS)))
    for row in times:
        for column in random.sample(range(len(SPEEDUPS)), len(SPEEDUPS)):
            edit = {"EDIT": f"{function}:{SPEEDUPS[column]}", "SECONDS_TO_TIME": str(SECONDS)}
            row[column] = run_trial(" ".join(command(case)), Conditions(ENVIRONMENT | edit)).last_words
    return curve_of(SPEEDUPS, times).gains[1:]


def compare(case):
    """Prints a row for each function, and yields each error and how far it lies beyond the combined interval."""
    report = predict(case, f"--duration={DURATION}", *(f"--target={function}" for function in CASES[case]))
    for target in report["targets"]:
        points = [point for point in target["curve"] if point["speedup"] in SPEEDUPS[1:]]
        cells = []
        for point, real in zip(points, measure(case, target["function"]), strict=True):
            predicted, margins = (
                100 * point["gain"],
                (100 * (point["gain"] - point["low"]), 100 * (real.value - real.low)),
            )
            cells.append(f"{predicted:z.1f} ±{margins[0]:.1f} / {100 * real.value:z.1f} ±{margins[1]:.1f}")
            error = abs(predicted - 100 * real.value)
            if (case, target["function"]) != NOT_JUDGED:
                yield error, error - math.hypot(*margins)
        knee = f"{target['knee']:.0%}" if target["knee"] else ""
        print(f"| {case} | `{target['function']}` | {target['share']:.0%} | {' | '.join(cells)} | {knee} |", flush=True)


def rank_five():
    began = time.monotonic()
    report = predict("five")
    judge("seconds to rank the candidates of five.py, found by itself", time.monotonic() - began, 60)
    for target in report["targets"]:
        print(f"    {target['function']}:{target['line']}  {target['curve'][-1]['gain']:z.1%}")
    judge("rankings that did not settle", not report["settled"], 0)


def costs():
    with tempfile.NamedTemporaryFile("r") as file:
        for name, prefix in [("alone", []), ("between experiments", [TRUTHPROF, "causal", "--duration=0.1", "--"])]:
            subprocess.run([*prefix, *command("costs"), file.name], capture_output=True, check=True)
            file.seek(0)
            print(f"ns {name}:", *(f"{operation} {cost:.0f}" for operation, cost in json.load(file).items()))


describe_machine()
chosen = [case for case in CASES if case.partition(":")[0] in sys.argv[1:] or not sys.argv[1:]]
if chosen:
    print("| Program | Function | Time | 25%: predicted / real | 50% | 100% | Knee |\n" + "|---" * 7 + "|")
    errors, beyond = zip(*(pair for case in chosen for pair in compare(case)), strict=True)
    judge("median error", statistics.median(errors), 2, " points")
    judge("worst error beyond the combined interval", max(beyond), 3, " points")
if "five" in sys.argv[1:] or not sys.argv[1:]:
    rank_five()
if "costs" in sys.argv[1:] or not sys.argv[1:]:
    costs()
finish()
