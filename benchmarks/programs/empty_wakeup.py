"""The floor for any sampler in Python: wake on the program's CPU 1,000 times a second, and do nothing.

empty_wakeup.py COMMAND...
"""

import os
import subprocess
import sys
import time

cpu = {min(os.sched_getaffinity(0))}
os.sched_setaffinity(0, cpu)
program = subprocess.Popen(sys.argv[1:])

from truthprof.record.priority import become_punctual  # noqa: E402

become_punctual("real-time")
due = time.monotonic()
while program.poll() is None:
    for _ in range(100):
        due += 0.001
        time.sleep(max(due - time.monotonic(), 0))
