"""What `--heap` costs on allocation-heavy pyperformance programs, beside memray and Scalene.

python benchmarks/heap.py [--rounds N] [--seconds S] [--alone] [PROGRAM...]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from math import ceil
from pathlib import Path
from statistics import median

import pyperformance
from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge

SUITE = Path(pyperformance.__file__).parent / "data-files/benchmarks"
#: With the loops that take about a second, and other arguments.
CHOSEN = {
    "async_tree": (3, "none"),
    "chaos": (25,),
    "comprehensions": (80_000,),
    "deltablue": (450,),
    "float": (15,),
    "json_dumps": (150,),
    "json_loads": (3000,),
    "mdp": (0.5,),
    "raytrace": (6,),
}
TOOLS = {
    "plain": [sys.executable],
    "truthprof": [TRUTHPROF, "run", "--heap", "-o", "out.tprof", "--", sys.executable],
    "memray": [sys.executable, "-m", "memray", "run", "-qfo", "out.bin"],
    "memray, Python's allocators too": [
        sys.executable,
        "-m",
        "memray",
        "run",
        "--trace-python-allocators",
        "-qfo",
        "out.bin",
    ],
    "Scalene": [sys.executable, "-m", "scalene", "run", "-o", "out.json"],
}


def measure(tool, name, length):
    """Seconds and peak bytes, as the program itself finds them."""
    with tempfile.TemporaryDirectory() as folder:
        loops, *more = CHOSEN[name]
        arguments = [
            SUITE / f"bm_{name}/run_benchmark.py",
            "--worker",
            "-n1",
            "-w0",
            f"-l{ceil(loops * length)}",
            *more,
        ]
        script = Path(folder, "timed.py")
        script.write_text((PROGRAMS / "timed_script.py").read_text())
        Path(folder, "arguments.json").write_text(json.dumps(list(map(str, arguments))))
        subprocess.run([*TOOLS[tool], script], cwd=folder, capture_output=True, check=True)
        return json.loads(Path(folder, "result.json").read_text())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=CHOSEN)
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--seconds", type=float, default=4, help="about how long each program runs")
parser.add_argument("--alone", action="store_true", help="leave the peers out")
options = parser.parse_args()
tools = list(TOOLS)[: 2 if options.alone else None]

describe_machine()
overheads, memory = {tool: [] for tool in tools[1:]}, []
for name in options.names:
    # The peers are slow, and far from any target, so one run of each will do.
    order = tools[:2] * options.rounds + tools[2:]
    runs = [(tool, measure(tool, name, options.seconds)) for tool in random.sample(order, len(order))]
    seconds, peak = ({tool: median(r[i] for t, r in runs if t == tool) for tool in tools} for i in (0, 1))
    for tool in overheads:
        overheads[tool].append(100 * (seconds[tool] / seconds["plain"] - 1))
    memory.append((peak["truthprof"] - peak["plain"]) / 1e6)
    figures = "  ".join(f"{tool} {values[-1]:+.1f}%" for tool, values in overheads.items())
    print(f"{name:15} {seconds['plain']:.2f} s  {memory[-1]:+.1f} MB  {figures}", flush=True)

print()
ours = median(overheads.pop("truthprof"))
judge("median overhead", ours, 5, "%")
judge("most memory added to the program", max(memory), 20, " MB")
for tool, values in overheads.items():
    judge(f"over that of {tool} ({median(values):.0f}%)", ours / median(values), 0.2)
finish()
