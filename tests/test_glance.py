"""The reader's short cut must give what a full walk gives."""

import os
import random
import subprocess
import time

import pytest
from harness import VERSIONS, eventually, interpreter

from truthprof.target.locate import find_runtime
from truthprof.target.process import PythonProcess

#: It takes one step for each byte that it reads, and blocks in between.
STEPPER = """
import contextvars, os

def steps(depth):
    while True:
        step = os.write(1, b".") and os.read(0, 1)
        while step == b"m":
            step = os.write(1, b".") and os.read(0, 1)
        if step == b"r" and depth > 1:
            return
        if step in (b"a", b"b"):
            steps(depth + 1) if step == b"a" else steps(depth + 1)
        elif step == b"g":
            next(steps(depth + 1) for _ in "x")
        elif step == b"c":
            contextvars.Context().run(steps, depth + 1)
        elif step == b"d":
            descend(13, depth + 1)

def descend(levels, depth):
    descend(levels - 1, depth) if levels else steps(depth)

descend(20, 1)
"""


def only_thread(pid):
    process = PythonProcess(pid, find_runtime(pid))
    process.update()
    return process.threads[pid]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_glance_notices_every_change_of_the_stack(version):
    chance, glances, now = random.Random(1), 0, time.monotonic_ns() + 10**10
    with subprocess.Popen([interpreter(version), "-c", STEPPER], stdin=-1, stdout=-1, bufsize=0) as target:
        try:
            target.stdout.read(1)
            _, task, reader = only_thread(target.pid)
            for step in chance.choices("mmmrrrrabgcd", k=60):
                # A return and another call between two reads leave all but the caller's instruction as it was.
                for byte in step + chance.choice(["", "", "a", "b"]) * (step == "r"):
                    os.write(target.stdin.fileno(), byte.encode())
                    target.stdout.read(1)
                eventually(lambda: not task.placement()[0])
                walker = only_thread(target.pid)
                walker.task.close()
                assert walker.reader.read(now)
                for _ in range(40):
                    now += 10**7
                    glances += (glanced := reader.glance(now))
                    assert glanced or reader.read(now)
                    assert (reader.sites, reader.cause) == (walker.reader.sites, walker.reader.cause)
        finally:
            target.kill()
    assert glances > 600
