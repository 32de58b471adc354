"""The time and memory that it takes to report on large folded and pprof files."""

import argparse
import gzip
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import TRUTHPROF, describe_machine, finish, judge

from truthprof.formats.pprof_schema import ProfileMessage, SampleMessage

FUNCTIONS = 20_000


def stacks(shared):
    """Without end. `shared` ones branch off each other, as real ones do; the others have nothing in common."""
    chance, recent = random.Random(1), [[0]] * 1000
    while True:
        depth = chance.randint(10, 50)
        trunk = chance.choice(recent)[: depth - chance.randint(1, 4)] if shared else []
        recent[chance.randrange(len(recent))] = stack = trunk + chance.choices(range(FUNCTIONS), k=depth - len(trunk))
        yield stack


def write_folded(path, size, shared):
    names = [f"function_{number} (package/module_{number % 500}.py:{number % 900})" for number in range(FUNCTIONS)]
    with path.open("w") as file:
        for stack in stacks(shared):
            if (size := size - file.write(f"{';'.join(names[frame] for frame in stack)} 7\n")) < 0:
                return


def write_pprof(path, size, shared):
    strings = [b"", b"cpu", b"nanoseconds", *(b"function_%d" % number for number in range(FUNCTIONS))]
    message = ProfileMessage(
        sample_type=[{"type": 1, "unit": 2}],
        string_table=strings,
        function=[{"id": number + 1, "name": number + 3} for number in range(FUNCTIONS)],
        location=[{"id": number + 1, "line": [{"function_id": number + 1, "line": 9}]} for number in range(FUNCTIONS)],
    )
    for stack in stacks(shared):
        sample = SampleMessage(location_id=[frame + 1 for frame in reversed(stack)], value=[10**7]).SerializeToString()
        message.sample.append(sample)
        if (size := size - len(sample) - 2) < 0:
            break
    path.write_bytes(gzip.compress(message.SerializeToString(), 1))


def measure(what, command):
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    judge(what, time.perf_counter() - start, 10, " s")
    judge(what, usage.ru_maxrss * 1024 / 1e9, 1, " GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100, help="unpacked; the targets are for 100")
    size = parser.parse_args().megabytes * 1e6
    describe_machine()
    load = "import sys, pathlib, truthprof.formats.loading as f; f.load(pathlib.Path(sys.argv[1]))"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile")
        for format, write in [("folded", write_folded), ("pprof", write_pprof)]:
            for shared in (True, False):
                if not os.fork():  # A command inherits the peak memory of the process that starts it.
                    write(path, size, shared)
                    os._exit(0)
                os.wait()
                kind = f"{format}, {'branching' if shared else 'unrelated'} stacks"
                measure(f"{kind}, load", [sys.executable, "-c", load, path])
                measure(f"{kind}, load and report", [TRUTHPROF, "report", path, "--json"])
    finish()


if __name__ == "__main__":
    main()
