"""Pools whose threads take jobs in turn, so that none is idle and none is busy."""

from itertools import pairwise

import pytest

from truthprof.record.crowd import READING, Crowd

POOL = """
import queue, threading, time, work
jobs, cpu, wall = queue.Queue(50), [], []
def compute():
    began = time.thread_time()
    sum(range(30_000))
    cpu.append(time.thread_time() - began)
def ask_server():
    began = time.perf_counter()
    time.sleep(0.02)
    wall.append(time.perf_counter() - began)
def serve():
    while jobs.get(): compute(), ask_server()
threads = [threading.Thread(target=serve) for _ in range(%d)]
[thread.start() for thread in threads]
while time.process_time() < 2.5: jobs.put(True)
[jobs.put(False) for _ in threads]
[thread.join() for thread in threads]
work.tell({"compute": sum(cpu), "ask_server": sum(wall), "all": time.process_time()})
"""


@pytest.mark.timed
@pytest.mark.parametrize("threads", [60, 300])
def test_a_large_pool_keeps_its_cpu_time_and_its_waits(lab, threads):
    recording = lab.profile(POOL % threads)
    truth, cpu, wall = recording.told, recording.report("--metric", "cpu"), recording.report("--idle")
    # A thread takes with it the CPU time that it has used since it was last counted.
    assert cpu["total"] == pytest.approx(truth["all"], rel=0.2)
    for name, report in [("compute", cpu), ("ask_server", wall)]:
        (row,) = (row for row in report["rows"] if row["function"] == name)
        # The samples weigh very differently, which only the row's own interval allows for.
        assert row["inclusive"] == pytest.approx(truth[name], abs=1.25 * (row["high"] - row["low"]))
        assert row["inclusive"] > truth[name] / 2


def test_a_crowd_forms_takes_turns_and_disperses():
    crowd, threads, turns = Crowd(), range(100), []
    while len(turns) < 200:
        crowd.work += 20 * READING
        turns += crowd.turns(threads)
    assert turns[:100] == turns[100:200]
    assert sorted(turns[:100]) == [*threads]
    assert min(abs(one - other) for one, other in pairwise(turns[:100])) > 1
    for _ in range(60):
        crowd.work += 1
        crowd.turns(threads)
    assert not crowd.present


def test_a_few_threads_are_never_a_crowd():
    crowd = Crowd()
    for _ in range(100):
        crowd.work += 20 * READING
        assert not crowd.turns(range(12))
