"""`--native` beside `perf` on a NumPy workload: each native function's share of the CPU time. Run it as root."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter

from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge

from truthprof.target.symbols import demangle

PROGRAM = [sys.executable, PROGRAMS / "arrays.py", "1500"]
#: Without the right to see the kernel's events, registers come from a timer.
WAYS = {
    "at switches": ([], []),
    "by a timer": (["setpriv", "--bounding-set=-perfmon,-sys_admin"], []),
    "in a stop": ([], ["--capture", "stop"]),
}
TOP = 6


def call(*command):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stdout


def perf_shares(out):
    call("perf", "record", "-e", "cpu-clock:u", "-F", "2000", "-o", out, *PROGRAM)
    counts = Counter()
    for line in call("perf", "script", "-i", out, "-F", "ip,sym", "--no-demangle").splitlines():
        counts[demangle(re.sub(r"^\s*\w+ ", "", line))] += 1
    return {name: 100 * count / counts.total() for name, count in counts.most_common() if name != "[unknown]"}


describe_machine()
with tempfile.TemporaryDirectory() as folder:
    truth = dict(list(perf_shares(f"{folder}/perf.data").items())[:TOP])
    for way, (prefix, options) in WAYS.items():
        call(*prefix, TRUTHPROF, "run", "--native", *options, "-o", f"{folder}/out.tprof", "--", *PROGRAM)
        report = json.loads(call(TRUTHPROF, "report", f"{folder}/out.tprof", "--metric", "cpu", "--json"))
        ours = Counter()
        for row in report["rows"]:
            ours[row["function"]] += 100 * row["self"] / report["total"]
        for name, share in truth.items():
            print(f"        {share:5.1f} {ours[name]:5.1f}  {name[:90]}")
        facts = f"{report['trust']['samples']:,} samples, cost {report['trust']['cost']:.1%}"
        judge(
            f"{way} ({facts}): worst gap", max(abs(ours[name] - share) for name, share in truth.items()), 3, " points"
        )
finish()
