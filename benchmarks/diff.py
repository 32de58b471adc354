"""How often `diff` cries wolf, and how often it finds a planted slowdown. One recording a side."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge, python

SLOWDOWN = 0.15


def record(path, seconds, number, extra=0):
    """Every other pair runs its jobs one after the other, so that a machine's drift hits them unevenly."""
    if not path.exists():
        program = [python("3.13"), PROGRAMS / "three_jobs.py", seconds, 1 if number % 2 else 100, extra]
        subprocess.run(list(map(str, [TRUTHPROF, "run", "-o", path, "--", *program])), check=True, capture_output=True)
    return path


def changes(before, after):
    found = json.loads(subprocess.check_output([TRUTHPROF, "diff", before, after, "--json"]))["changes"]
    return [(change["function"], change["change"]) for change in found if change["cause"] is None]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the recordings; those already in it are used again")
    args = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        planted = [
            (record(folder / f"long-{n}-a.tprof", 10, n), record(folder / f"long-{n}-b.tprof", 10, n, SLOWDOWN))
            for n in range(20)
        ]
        alike = [[record(folder / f"short-{n}-{side}.tprof", 1, n) for side in "ab"] for n in range(100)]
        # Runs that have the same order of jobs, and lie up to five minutes apart.
        long = [(planted[a][0], planted[b][0]) for a in range(20) for b in range(a + 2, 20, 2)]
        missed = sum(not any(name == "index" and rise > 0 for name, rise in changes(*pair)) for pair in planted)
        judge("false alarms in 100 pairs of identical 1 s runs", sum(bool(changes(*pair)) for pair in alike), 10)
        judge(
            f"false alarms in the {len(long)} pairs among 20 identical 10 s runs",
            sum(bool(changes(*p)) for p in long),
            9,
        )
        judge("15% slowdowns of a third of a 10 s run that were missed, of 20", missed, 4)
    finish()


if __name__ == "__main__":
    main()
