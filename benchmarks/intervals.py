"""How often the 95% intervals cover the truth, and how wide they are."""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from pathlib import Path

from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge, python


def estimates(priority, scratch):
    """One run's ten estimates: whether each covers the truth, and its width over the binomial interval's."""
    out, truth = scratch / "out.tprof", scratch / "truth.json"
    program = [python("3.13"), PROGRAMS / "known_shares.py", truth]
    subprocess.run(
        [TRUTHPROF, "run", "--priority", priority, "-o", out, "--", *program], capture_output=True, check=True
    )
    report = json.loads(subprocess.check_output([TRUTHPROF, "report", out, "--json"]))
    rows = {row["function"]: row for row in report["rows"]}
    for name, seconds in json.loads(truth.read_text()).items():
        row, share = rows.get(name), seconds / report["total"]
        if row is None:
            yield False, math.inf
            continue
        binomial = 2 * 1.96 * math.sqrt(share * (1 - share) / report["trust"]["samples"]) * report["total"]
        yield row["low"] <= seconds <= row["high"], (row["high"] - row["low"]) / binomial


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="each gives ten estimates")
    args = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        for priority in ["real-time", "short-slice", "normal"]:
            covered, widths = zip(
                *[e for _ in range(args.runs) for e in estimates(priority, Path(folder))], strict=True
            )
            judge(
                f"{priority}: of {len(covered):,} intervals, those that miss",
                100 - 100 * statistics.mean(covered),
                7,
                "%",
            )
            if priority == "normal":  # Its samples are late, and its intervals must say so.
                print(f"        {priority}: median width, over the binomial: {statistics.median(widths):.3g}")
            else:
                judge(f"{priority}: median width, over the binomial", statistics.median(widths), 1.3)
    finish()


if __name__ == "__main__":
    main()
