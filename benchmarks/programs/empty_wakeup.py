"""The floor for any sampler in Python: wake on the program's CPU 1,000 times a second, and do nothing.

empty_wakeup.py [--reading] COMMAND...

With --reading it also asks the kernel for the least that a sample needs, and ignores the answer: the program's
schedstat, and a few bytes from each of four pages of its memory.
"""

import contextlib
import os
import subprocess
import sys
import time

reading = sys.argv[1] == "--reading"
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
program = subprocess.Popen(sys.argv[1 + reading :])

from truthprof.record.priority import become_punctual  # noqa: E402
from truthprof.target.memory import SPAN, ProcessMemory  # noqa: E402
from truthprof.target.procfs import read_mappings  # noqa: E402

time.sleep(0.1)
heap = next(mapping.start for mapping in read_mappings(program.pid) if mapping.path == "[heap]")
spans = b"".join(SPAN.pack(heap + 4096 * page, 100) for page in range(4))
gather, schedstat = ProcessMemory(program.pid).gather, os.open(f"/proc/{program.pid}/schedstat", os.O_RDONLY)
become_punctual("real-time")
due = time.monotonic()
while program.poll() is None:
    with contextlib.suppress(ProcessLookupError):
        for _ in range(100):
            due += 0.001
            time.sleep(max(due - time.monotonic(), 0))
            if reading:
                gather(spans, 400), os.pread(schedstat, 64, 0)
