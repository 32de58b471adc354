"""How often `compare` calls identical commands different, and how often it finds 5% more work in 0.2 s."""

import argparse
import json
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

from common import PROGRAMS, TRUTHPROF, describe_machine, finish, judge, python

TRIALS = {"identical": 100, "changed": 20}
SECONDS, EXTRA = 0.2, 0.05
SHORT_SECONDS, SHORT_LIMIT = 0.03, 2


def command(steps):
    return [str(python("3.13")), str(PROGRAMS / "fixed_work.py"), str(round(steps))]


def fastest(steps):
    def once():
        began = time.perf_counter()
        subprocess.run(command(steps), check=True)
        return time.perf_counter() - began

    return min(once() for _ in range(10))


def calibrate():
    start_up = fastest(0)
    return {"start_up": start_up, "step": (fastest(2e6) - start_up) / 2e6}


def trial(kind, speed):
    def lasting(seconds):
        """So the change is 5% of the whole command, with Python's start-up."""
        return shlex.join(command((seconds - speed["start_up"]) / speed["step"]))

    arguments = [lasting(SECONDS), lasting(SECONDS * (1 + EXTRA))]
    if kind == "identical":
        arguments = ["--time-limit", str(SHORT_LIMIT), "--no-profile", *[lasting(SHORT_SECONDS)] * 2]
    began = time.monotonic()
    done = subprocess.run([TRUTHPROF, "compare", "--json", *arguments], check=True, capture_output=True)
    outcome = json.loads(done.stdout) | {"took": time.monotonic() - began}
    print(kind, "{ratio:.3f} ({low:.3f} to {high:.3f}) {verdict}; {pairs} pairs, {took:.0f} s".format(**outcome))
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the trials; those already in it are not run again")
    parser.add_argument("--only", choices=TRIALS, help="run only trials of this kind")
    parser.add_argument("--chunk", type=int, metavar="N", help="run at most this many trials")
    args = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if not (calibration := folder / "speed.json").exists():
            calibration.write_text(json.dumps(calibrate()))
        speed = json.loads(calibration.read_text())
        files = {kind: [folder / f"{kind}-{n}.json" for n in range(count)] for kind, count in TRIALS.items()}
        due = [(kind, f) for kind in TRIALS for f in files[kind] if args.only in (None, kind) and not f.exists()]
        for kind, file in due[: args.chunk]:
            file.write_text(json.dumps(trial(kind, speed)))
        alike, changed = ([json.loads(f.read_text()) for f in files[kind] if f.exists()] for kind in TRIALS)
    if len(alike) == TRIALS["identical"]:
        alarms = sum(outcome["verdict"] != "no detectable change" for outcome in alike)
        judge("identical commands called different, of 100", alarms, 10)
    if len(changed) == TRIALS["changed"]:
        missed = sum(outcome["verdict"] != "slower" or outcome["took"] > 60 for outcome in changed)
        judge("5% changes not found within a minute, of 20", missed, 4)
        print(f"intervals that hold the planted ratio: {sum(o['low'] <= 1 + EXTRA <= o['high'] for o in changed)}")
        print("seconds taken:", *sorted(round(outcome["took"]) for outcome in changed))
    print(f"{len(alike) + len(changed)} of {sum(TRIALS.values())} trials are done")
    finish()


if __name__ == "__main__":
    main()
