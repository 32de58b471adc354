"""How far each thread's CPU time in the report is from the thread's own clock."""

import json
import subprocess
import tempfile
from pathlib import Path

from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge, python


def main():
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.tprof")
        for version in ["3.11", "3.13", "3.14t", "3.15"]:
            command = [TRUTHPROF, "run", "-o", out, "--", python(version), PROGRAMS / "mixed_threads.py", "5"]
            clocks = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
            report = subprocess.check_output([TRUTHPROF, "report", out, "--json", "--by", "thread", "--metric", "cpu"])
            reported = {row["function"]: row["inclusive"] for row in json.loads(report)["rows"]}
            error, name = max((abs(reported.get(name, 0) / clock - 1), name) for name, clock in clocks.items())
            judge(f"{version}: the worst thread ({name}, {clocks[name]:.3f} s)", 100 * error, 2, "%")
    finish()


if __name__ == "__main__":
    main()
