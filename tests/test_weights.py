"""Whether a sample is taken, and what it weighs, does not depend on which code runs."""

import contextlib
import os
import re
import signal
import time

import pytest
from exports import assert_every_export_agrees
from harness import UNPRIVILEGED, children_of, finish
from stand_ins import Otlp, Pyroscope

from truthprof.fleet.ingestion import window_from
from truthprof.fleet.push import open_push
from truthprof.target.procfs import read_status

LOCKSTEP = """
    import time, work
    def until(instant):
        while time.monotonic() < instant: pass
    def brief(instant): until(instant)
    def rest(instant): until(instant)
    tick = round(time.monotonic(), 3) + {phase}
    for _ in range(1000):
        work.timed(brief, tick + 0.0001)
        work.timed(rest, tick := tick + 0.001)
    work.tell(work.spent)
"""

BURSTS = """
    import time, work
    def nap(): time.sleep(0.001)
    def early(): work.spin(0.0003)
    def late(): work.spin(0.0003)
    for _ in range(900):
        for region in (nap, early, late):
            work.timed(region)
    work.tell(work.spent)
"""


@pytest.mark.parametrize("phase", [0, 0.0005])
@pytest.mark.timed
def test_work_in_step_with_the_rate(lab, phase):
    recording = lab.profile(LOCKSTEP.format(phase=phase))
    recording.assert_matches(recording.told)


@pytest.mark.parametrize(
    "prefix",
    [[], UNPRIVILEGED, ["taskset", "-c", min(os.sched_getaffinity(0))]],
    ids=["plain", "unprivileged", "one CPU"],
)
@pytest.mark.timed
def test_work_just_after_waking(lab, prefix):
    recording = lab.profile(BURSTS, prefix=prefix)
    recording.assert_matches(recording.told)


@pytest.mark.timed
def test_a_late_sampler_says_so_in_its_intervals(lab):
    recording = lab.profile(BURSTS, "--priority", "normal")
    rows = {row["function"]: row for row in recording.report()["rows"]}
    for name, truth in recording.told.items():
        row = rows[name]
        # Two and a half times a 95% margin is five standard errors.
        assert (
            -2.5 * (row["inclusive"] - row["low"]) < truth - row["inclusive"] < 2.5 * (row["high"] - row["inclusive"])
        )


@pytest.mark.parametrize("rate", [50, 1000, 5000])
def test_seconds_do_not_depend_on_the_rate(lab, visit, rate):
    recording = lab.profile(
        """
        import time, work
        def one(): time.sleep(0.3)
        def two(): time.sleep(0.6)
        work.timed(one); work.timed(two)
        work.tell(work.spent)
        """,
        *("--rate", rate, "--html"),
    )
    recording.assert_matches(recording.told)
    assert_every_export_agrees(recording, recording.told)
    seconds = {name: recording.seconds()[name] for name in recording.told}
    for kind in (Pyroscope, Otlp):
        with contextlib.closing(kind()) as server:
            open_push(server.url).deliver(window_from(lab.out, {}))
            pushed = server.totals("wall", "function")
        assert {name: pushed[name] / 1e9 for name in seconds} == pytest.approx(seconds, abs=1e-6)
    page = visit(lab.out.with_suffix(".html"))
    page.locator("#flame").hover(position={"x": 400, "y": 70})
    name, milliseconds = re.match(r"(\w+)\n.*?([\d.]+) ms", page.inner_text("#tip"), re.DOTALL).groups()
    assert float(milliseconds) / 1000 == pytest.approx(seconds[name], abs=1e-3)
    report = recording.report()
    assert report["trust"]["samples"] < 1.2 * rate * report["elapsed"] + 5


@pytest.mark.timed
def test_parked_threads_do_not_thin_out_the_work(lab):
    recording = lab.profile(
        """
        import threading, work
        def alone(): work.spin(0.7)
        def crowded(): work.spin(0.7)
        work.timed(alone)
        for _ in range(300):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        work.timed(crowded)
        work.tell(work.spent)
        """
    )
    recording.assert_matches(recording.told)
    assert len(recording.report("--by", "thread")["rows"]) == 301
    assert {finding["source"].strip() for finding in recording.report()["findings"][:1]} == {
        "while time.perf_counter() < end:"
    }


@pytest.mark.timed
def test_a_parked_thread_that_wakes_is_seen(lab, python):
    recording = lab.profile(
        """
        import queue, threading, time, work
        def job(): work.spin(0.02)
        def serve(jobs):
            while jobs.get(): work.timed(job)
        queues = [queue.SimpleQueue() for _ in range(30)]
        threads = [threading.Thread(target=serve, args=[jobs]) for jobs in queues]
        [thread.start() for thread in threads]
        time.sleep(0.2)
        for jobs in queues:
            jobs.put(True)
            time.sleep(0.03)
        [jobs.put(False) for jobs in queues]
        [thread.join() for thread in threads]
        work.tell(work.spent)
        """,
        python=python,
    )
    # Each job is one stretch, so only its two ends are in doubt.
    missed = recording.report()["trust"]["missed"]
    assert recording.seconds()["job"] == pytest.approx(recording.told["job"], abs=30 * 0.004 + missed)


@pytest.mark.timed
def test_time_for_which_the_sampler_was_stopped_is_kept_and_reported(lab):
    source = "import work\ndef steady(): work.spin(1.5)\nwork.ready(); work.timed(steady); work.tell(work.spent)"
    recorder = lab.start_until_ready(*lab.run_command(source))
    (sampler,) = children_of(recorder.pid)
    time.sleep(0.3)
    os.kill(sampler, signal.SIGSTOP)
    time.sleep(0.4)
    os.kill(sampler, signal.SIGCONT)
    recording = lab.recorded(finish(recorder))
    assert recording.report()["trust"]["missed"] > 0.39
    assert "missed" in recording.done.stderr
    assert recording.report()["total"] > recording.told["steady"] * 0.98


@pytest.mark.timed
def test_each_thread_has_the_cpu_time_of_its_own_clock(lab, capture):
    recording = lab.profile(
        """
        import hashlib, threading, time, work
        clocks, stop, data = {}, threading.Event(), bytes(5_000_000)
        def repeat(action):
            while not stop.is_set(): action()
            clocks[threading.current_thread().name] = time.thread_time()
            time.sleep(0.2)
        actions = {"python": lambda: work.spin(0.01), "hasher": lambda: hashlib.sha256(data)}
        actions |= {f"sleeper {index}": lambda: time.sleep(0.05) for index in range(10)}
        threads = [threading.Thread(target=repeat, args=[action], name=name) for name, action in actions.items()]
        [thread.start() for thread in threads]
        time.sleep(1.5); stop.set()
        [thread.join() for thread in threads]
        work.tell(clocks)
        """,
        *capture,
    )
    cpu, wall = (recording.seconds("--by", "thread", "--metric", metric) for metric in ["cpu", "wall"])
    assert {name: cpu.get(name, 0) for name in recording.told} == pytest.approx(recording.told, rel=0.02, abs=0.01)
    assert all(wall[name] > 1.5 for name in recording.told)


@pytest.mark.timed
def test_threads_that_share_the_gil_share_the_running_time(lab):
    recording = lab.profile(
        """
        import sys, threading, time, work
        sys.setswitchinterval(0.02)
        clocks = {}
        def compute():
            work.spin(1.2)
            clocks[threading.current_thread().name] = time.thread_time()
        threads = [threading.Thread(target=compute) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        work.tell(clocks)
        """
    )
    recording.assert_matches(recording.told, recording.seconds("--by", "thread", "--metric", "cpu"))
    assert recording.report()["findings"][0]["states"]["running"] < 0.35


@pytest.mark.timed
def test_waiting_for_a_cpu_is_told_from_running(lab):
    cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    lab.start(*cpu, "sh", "-c", "while :; do :; done")
    recording = lab.profile("import time, work\nwork.spin(1); work.tell(time.thread_time())", prefix=cpu)
    assert recording.report("--metric", "cpu")["total"] == pytest.approx(recording.told, rel=0.02, abs=0.03)
    assert recording.report()["findings"][0]["states"]["queued"] > 0.3


@pytest.mark.timed  # On a busy machine it takes too few samples to outweigh one step of the allocator.
def test_the_recorders_memory_levels_off(lab):
    source = """
        import threading, time, work
        def doze():
            while True: time.sleep(0.001)
        for _ in range(3): threading.Thread(target=doze, daemon=True).start()
        work.ready(); work.wait_for_test()
    """
    recorder = lab.start_until_ready(*lab.run_command(source, "--rate", 10_000))

    def after(seconds):
        time.sleep(seconds)
        pids = [recorder.pid, *children_of(recorder.pid)]
        return sum(int(read_status(pid)["RssAnon"][0]) * 1024 for pid in pids)

    early, late = after(1.5), after(2.5)
    recording = lab.recorded(finish(recorder))
    # To keep the samples would take at least a word for each.
    assert late - early < 8 * recording.report("--from", 1.5)["trust"]["samples"]
