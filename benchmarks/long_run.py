"""The recorder's memory, the file's size and the time to report, after a long run at the default rate."""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge, python


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def record(program, seconds, out):
    """The peak memory of the recorder and its sampler together, just before the program ends."""
    command = [TRUTHPROF, "run", "-o", out, "--", python("3.13"), PROGRAMS / program, str(seconds)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as recorder:
        time.sleep(seconds - 1)
        sampler = int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text())
        return peak_megabytes(recorder.pid) + peak_megabytes(sampler)


def time_report(out):
    start = time.perf_counter()
    subprocess.run([TRUTHPROF, "report", out], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600, help="the targets are for an hour")
    parser.add_argument("--churn-seconds", type=float, default=300)
    args = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "long.tprof")
        judge("memory, with ever new code", record("new_code.py", args.churn_seconds, out), 100, " MB")
        judge("memory, with one busy thread", record("library_work.py", args.seconds, out), 100, " MB")
        trust = json.loads(subprocess.check_output([TRUTHPROF, "report", out, "--json"]))["trust"]
        judge(f"size, for {trust['samples']:,} samples", out.stat().st_size / 1e6, 20, " MB")
        judge("time to report", min(time_report(out) for _ in range(3)), 2, " s")
        judge("cost, by the recording's own account", 100 * trust["cost"], 1, "%")
    finish()


if __name__ == "__main__":
    main()
