"""What --calls, --callers and --trace cost on pyperformance programs, beside cProfile.

Usage: calls.py [VERSION [ROUNDS]]. Each time is that of the program's whole process, with its start-up.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pyperf
from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge, python
from injection import SUITE

#: With the loops that make each take about half a second.
BENCHMARKS = {"chaos": 12, "deltablue": 200, "float": 10, "generators": 12, "go": 5, "raytrace": 3}
BENCHMARKS |= {"richards": 15, "deepcopy": 2500, "nqueens": 8}
RUN = [TRUTHPROF, "run", "-o", os.devnull]
#: What goes before the shell that times the program, and what goes after `python`.
MODES = {
    "plain": ([], []),
    "cProfile": ([], ["-m", "cProfile", "-o", os.devnull]),
    "--calls": ([*RUN, "--calls", "--"], []),
    "--callers": ([*RUN, "--callers", "--"], []),
    # That function is called once. The low rate keeps the sampler's own cost out of it.
    "--trace": ([*RUN, "--rate", "1", "--trace", "Runner.parse_args", "--"], []),
}


def seconds(interpreter, name, mode):
    program = [SUITE / f"bm_{name}/run_benchmark.py", "--worker", "--worker-task=0", f"--loops={BENCHMARKS[name]}"]
    before, after = MODES[mode]
    with tempfile.NamedTemporaryFile("r") as result:
        shell = ["bash", "-c", f'TIMEFORMAT=%R; {{ time "$@" &>/dev/null; }} 2>{result.name}', "-"]
        command = [*before, *shell, interpreter, *after, *program, "--values=1", "--warmups=0"]
        environment = os.environ | {"PYTHONPATH": str(Path(pyperf.__file__).parent.parent)}
        subprocess.run(command, env=environment, stderr=subprocess.DEVNULL, check=True)
        return float(result.read())


def traced_times(version):
    """Against twins of the functions, which are not traced, and are timed in bulk."""
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "run.tprof")
        command = [TRUTHPROF, "run", "-o", recording, "--rate", "100", "--trace", "empty", "--trace", "brief", "--"]
        told = subprocess.check_output([*command, python(version), PROGRAMS / "twins.py"], stderr=subprocess.DEVNULL)
        for trace in json.loads(subprocess.check_output([TRUTHPROF, "report", recording, "--json"]))["traces"]:
            truth, slowed = json.loads(told)[trace["function"]]
            print(
                f"        --trace {trace['function']}: median {1e9 * trace['p50']:.0f} ns, untraced {1e9 * truth:.0f}"
                f" ns; {1e9 * trace['overhead']:.0f} ns taken off, {1e9 * (slowed - truth):.0f} ns added to the program"
            )


def main(version="3.13", rounds="3"):
    print(f"{version:12}{'plain':>8}" + "".join(f"{mode:>11}" for mode in list(MODES)[1:]))
    overheads = []
    for name in sorted(BENCHMARKS):
        times = {mode: [] for mode in MODES}
        for _ in range(int(rounds)):
            for mode in random.sample(list(MODES), len(MODES)):
                times[mode].append(seconds(python(version), name, mode))
        plain = min(times.pop("plain"))
        overheads.append({mode: min(values) / plain - 1 for mode, values in times.items()})
        print(f"{name:12}{plain:7.2f}s" + "".join(f"{value:+11.0%}" for value in overheads[-1].values()), flush=True)
    for mode, most in [("--calls", 0.5), ("--callers", 2)]:
        ratios = [overhead[mode] / overhead["cProfile"] for overhead in overheads]
        judge(f"{mode}, overhead over cProfile's (worst {max(ratios):.2f}), median", statistics.median(ratios), most)
    judge("--trace, on untraced code, median", 100 * statistics.median(one["--trace"] for one in overheads), 5, "%")
    traced_times(version)


if __name__ == "__main__":
    describe_machine()
    main(*sys.argv[1:])
    finish()
