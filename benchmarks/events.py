"""What `Event.record` costs when it does not sample."""

import subprocess

from common import ROOT, describe_machine, finish, judge, python

TIMING = """
import timeit, truthprof
event = truthprof.Event("never", unit="bytes", mean=1e18)
best = lambda code: min(timeit.repeat(code, globals=globals(), number=200_000, repeat=15)) / 200_000
print(1e9 * (best("event.record(100)") - best("pass")))
"""

describe_machine()
for version in ["3.11", "3.13", "3.14t", "3.15"]:
    judge(version, float(subprocess.check_output([python(version), "-c", TIMING], cwd=ROOT / "src")), 100, " ns")
finish()
