"""What single experiments measure, on programs whose true savings are known.

A busy machine can spoil any one experiment, so each is tried until it agrees. A wrong rule is off by far more than the
tolerance, every time.
"""

import itertools
import math
import statistics
import sys
import threading

import pytest
from harness import ROOT, eventually, interpreter

from truthprof.experiments.causal.live import LiveExperiments
from truthprof.experiments.causal.stage import Stage
from truthprof.experiments.causal.study import Observation
from truthprof.probe.causal.board import Setting
from truthprof.probe.places import Wishes
from truthprof.record.probing import probe_environment

PRELUDE = """
    import hashlib, queue, threading, time, truthprof
    from truthprof import progress
    def long():
        time.sleep(0.030)
    def short():
        time.sleep(0.012)
    def forever(*steps):
        def repeat(step):
            while True:
                step()
        for step in steps[1:]:
            threading.Thread(target=repeat, args=[step], daemon=True).start()
        repeat(steps[0])
"""
BARRIER = """
    meeting = threading.Barrier(2)
    forever(lambda: (short(), meeting.wait(), progress()), lambda: (long(), meeting.wait()))
"""
PIPELINE = """
    items = queue.Queue(1)
    def consumer():
        while True:
            items.get()
            long()
            progress()
    forever(consumer, lambda: (short(), items.put(1)))
"""
CONVOY = """
    lock = threading.RLock()
    def request():
        time.sleep(0.001)
        with lock:
            long()
            progress()
    forever(request, request, request)
"""
POOL = """
    import multiprocessing, operator
    if __name__ == "__main__":
        with multiprocessing.get_context("{}").Pool(2) as pool:
            forever(lambda: (pool.map(operator.call, [long, short], 1), progress()))
"""
TASKS = """
    import asyncio
    async def fetch():
        await asyncio.gather(asyncio.sleep(0.030), asyncio.sleep(0.030))
    async def main():
        while True:
            with truthprof.latency("request"):
                await asyncio.gather(fetch(), asyncio.sleep(0.012))
    asyncio.run(main())
"""
SERVER = """
    import socket, subprocess, sys
    ours, theirs = socket.create_server(("127.0.0.1", 0)), '''if True:
        import socket, sys, time
        client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        while client.recv(1):
            time.sleep(0.030)
            client.send(b".")'''
    subprocess.Popen([sys.executable, "-I", "-c", theirs, str(ours.getsockname()[1])])
    server = ours.accept()[0]
"""
BLOCKING_IO = """
    def ask():
        server.send(b"?")
        server.recv(1)
    meeting = threading.Barrier(2)
    forever(lambda: (short(), meeting.wait(), progress()), lambda: (ask(), meeting.wait()))
"""
TASK_IO = """
    import asyncio
    async def ask(reader, writer):
        writer.write(b"?")
        await reader.read(1)
    async def main():
        streams = await asyncio.open_connection(sock=server)
        while True:
            await asyncio.gather(ask(*streams), asyncio.sleep(0.012))
            progress()
    asyncio.run(main())
"""
SPIN = """
    def render(seconds, clock):
        end = clock() + seconds
        while clock() < end:
            pass
    meeting = threading.Barrier(2)
"""


class Experiments:
    def __init__(self, lab, source, target, python=sys.executable):
        self.stage = stage = Stage()
        environment = probe_environment(stage.plans(Wishes([target])))
        environment["PYTHONPATH"] += f":{ROOT}/src"
        self.process = lab.start(python, lab.write(PRELUDE + source), env=lab.environment | environment)
        (self.point,) = eventually(stage.points)
        self.setting = Setting(stage.places(target)[0], blocked=1)
        self._experiment = LiveExperiments(stage, self.point, 1, threading.Event(), math.inf)

    def saved(self, speedup):
        """Milliseconds for each unit of progress."""
        seen = [self._experiment(self.setting._replace(speedup=s), 0) for s in (0, speedup)]
        if not all(isinstance(one, Observation) for one in seen):
            return math.nan
        return 1000 * (seen[0].times[self.point] - seen[1].times[self.point])

    def assert_saves(self, speedup, milliseconds):
        tries = []
        while tries[-1:] != [pytest.approx(milliseconds, abs=3)]:
            assert len(tries) < 40, tries
            tries.append(self.saved(speedup))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (BARRIER, "long"),
        (PIPELINE, "consumer"),
        (POOL.format("fork"), "long"),
        (POOL.format("spawn"), "long"),
        (TASKS, "fetch"),
        (SERVER + BLOCKING_IO, "ask"),
        (SERVER + TASK_IO, "ask"),
    ],
    ids=["barrier", "pipeline", "fork", "spawn", "tasks", "socket", "task-socket"],
)
def test_the_longer_of_two_paths_gains_only_until_the_other_is_as_long(lab, source, target):
    Experiments(lab, source, target).assert_saves(1, 30 - 12)


@pytest.mark.parametrize("speedup", [0.25, 0.75])
def test_a_prediction_matches_the_real_edit(lab, speedup):
    """One edit leaves the long wait the longer, and the other does not."""

    def period(long):
        source = (PRELUDE + BARRIER).replace("0.030", str(long)).replace("progress()", "print(time.monotonic())")
        process = lab.start(sys.executable, "-u", lab.write(source, "edited.py"))
        instants = [float(process.stdout.readline()) for _ in range(12)]
        process.kill()
        return 1000 * statistics.median(later - earlier for earlier, later in itertools.pairwise(instants))

    experiments = Experiments(lab, BARRIER, "long")
    eventually(lambda: abs(experiments.saved(speedup) - period(0.030) + period(0.030 * (1 - speedup))) < 2)


def test_no_pause_hides_the_wait_for_an_answer_from_outside(lab):
    source = """
    def longer():
        time.sleep(0.070)
    def ask():
        server.send(b"?")
        render(0.004, time.monotonic)
        server.recv(1)
    forever(lambda: (ask(), meeting.wait(), progress()), lambda: (time.sleep(0.002), longer(), meeting.wait()))
    """
    Experiments(lab, SERVER + SPIN + source, "longer", interpreter("3.14t")).assert_saves(1, 72 - 30)


def test_a_sleep_that_is_gone_no_longer_waits_for_the_gil(lab):
    source = """
    import sys
    sys.setswitchinterval(0.02)
    forever(lambda: (short(), progress()), lambda: None)
    """
    Experiments(lab, source, "short").assert_saves(1, 12 + 20)


def test_the_shorter_branch_gains_nothing(lab):
    Experiments(lab, BARRIER, "short").assert_saves(1, 0)


def test_waiting_for_a_lock_is_not_sped_up_but_holding_it_is(lab):
    Experiments(lab, CONVOY, "request").assert_saves(0.5, 15)


def test_under_the_gil_what_two_threads_save_adds_up(lab):
    source = """
    forever(*[lambda: (render(0.012, time.thread_time), meeting.wait(), progress())] * 2)
    """
    experiments = Experiments(lab, SPIN + source, "render")
    stage = experiments.stage
    stage.begin(experiments.setting._replace(speedup=0.5, exclusive=True, blocked=0))
    first = eventually(lambda: (reading := stage.read()).visits > 4 and reading)
    last = eventually(lambda: (reading := stage.read()).visits > first.visits + 40 and reading)
    # Threads that ran side by side would save half as much.
    assert (last.delay - first.delay) / (last.visits - first.visits) > 0.75 * 0.5 * 0.012


def test_without_the_gil_computing_has_a_knee(lab):
    source = """
    forever(lambda: (short(), meeting.wait(), progress()), lambda: (render(0.03, time.monotonic), meeting.wait()))
    """
    experiments = Experiments(lab, SPIN + source, "render", interpreter("3.14t"))
    experiments.assert_saves(1, 30 - 12)


def test_a_faster_rival_for_a_lock_slows_the_program(lab):
    source = """
    lock = threading.Lock()
    def rival():
        long()
        with lock:
            time.sleep(0.030)
    def worker():
        for _ in range(10):
            time.sleep(0.002)
            with lock:
                pass
        progress()
    forever(worker, rival)
    """
    experiments = Experiments(lab, source, "long")
    assert eventually(lambda: experiments.saved(0.75) < -30)
