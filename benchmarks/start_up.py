"""What `truthprof run` adds before the program's first line and after its last."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from common import TRUTHPROF, describe_machine, finish, judge, python

ROUNDS = 30


def milliseconds(prefix):
    start = time.monotonic()
    command = [*prefix, python("3.13"), "-c", "import time; print(time.monotonic())"]
    began = float(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return 1000 * (began - start), 1000 * (time.monotonic() - began)


def main():
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        ours = [TRUTHPROF, "run", "-o", Path(folder, "out.tprof"), "--"]
        pairs = [(milliseconds([]), milliseconds(ours)) for _ in range(ROUNDS)]
    before, after = (statistics.median(profiled[end] - bare[end] for bare, profiled in pairs) for end in (0, 1))
    judge("added before the program starts", before, 150, " ms")
    print(f"        added after it ends, for the report: {after:.0f} ms")
    finish()


if __name__ == "__main__":
    main()
