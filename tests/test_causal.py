"""`truthprof causal` from its command line."""

import json
import signal
import sys
import threading

import pytest
from harness import ROOT, TRUTHPROF, assert_refused, eventually, finish

from truthprof.experiments.causal.stage import Stage
from truthprof.probe.causal.board import Setting
from truthprof.probe.places import Wishes, named, places_in
from truthprof.record.probing import probe_environment

BRANCHES = """
    import threading, time
    meeting = threading.Barrier(2)
    def wait(seconds):
        time.sleep(seconds)  # </script><b>
    def other():
        while True:
            wait(0.002)
            meeting.wait()
    def finish_round():
        meeting.wait()
    threading.Thread(target=other, daemon=True).start()
    print("begun", flush=True)
    while True:
        wait(0.008)
        finish_round()
"""
VARIED = """
    import asyncio, multiprocessing, pickle, queue, socket, threading, time, traceback, truthprof
    class Holder:
        sleep = time.sleep
        def __del__(self):
            print("freed", max(1, 2))
    def work(number):
        time.sleep(0.01)
        truthprof.progress()
        return number * number
    def numbers():
        for number in range(3):
            yield work(number)
    async def gathered():
        return await asyncio.gather(*(asyncio.to_thread(work, n) for n in range(3)), asyncio.sleep(0.01, "slept"))
    if __name__ == "__main__":
        held, lock, items = Holder(), threading.Lock(), queue.SimpleQueue()
        held.sleep(0)
        print(list(numbers()), asyncio.run(gathered()), pickle.loads(pickle.dumps(time.sleep)), time.sleep.__name__)
        print(lock.acquire(), lock.acquire(False), lock.acquire(timeout=0.01), lock.locked(), lock.release())
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, range(4)))
        for fault in (lambda: time.sleep(-1), lock.release, lambda: lock.acquire(True, -5),
                      lambda: items.get(timeout=0.01), lambda: socket.socket().recv(1)):
            try:
                fault()
            except Exception as error:
                print(repr(error), [(frame.name, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)])
        raise SystemExit(3)
"""


def causal(lab, source, *options):
    return lab.truthprof("causal", *options, "--", sys.executable, lab.write(source))


@pytest.mark.timed
def test_the_profile_gives_candidates_and_every_format_has_their_curves(lab, visit):
    outputs = ["-o", "out.coz", "-o", "out.json", "--html", "out.html"]
    done = causal(lab, BRANCHES, "--progress", "finish_round", "--duration", 8, "--stop", *outputs)
    assert (done.returncode, done.stdout) == (0, "begun\n")
    targets = json.loads((lab.folder / "out.json").read_text())["targets"]
    assert {(target["function"], target["line"]) for target in targets} == {("wait", 4), ("other", 7), ("<module>", 14)}
    assert "app.py:14  wait(0.008)" in done.stderr
    curves = {target["line"]: target["curve"] for target in targets if target["curve"]}
    assert all([point["speedup"] for point in curve] == [0, 0.25, 0.5, 0.75, 1] for curve in curves.values())

    records = [line.split("\t") for line in (lab.folder / "out.coz").read_text().splitlines()]
    experiments = [dict(field.split("=") for field in rest) for kind, *rest in records if kind == "experiment"]
    for line, curve in curves.items():
        durations = [int(one["duration"]) for one in experiments if one["selected"].endswith(f"app.py:{line}")]
        gains = [point["gain"] for point in curve]
        assert [1 - duration / durations[0] for duration in durations] == pytest.approx(gains, abs=1e-6)
    page = visit(lab.folder / "out.html")
    assert page.locator("svg.plot").count() == len(curves)
    assert "# </script><b>" in page.locator("table").inner_text()


def test_a_program_behaves_as_usual_during_an_experiment(lab, python):
    script = lab.write(VARIED)
    lab.use_checkout()
    plain, stage = lab.call(python, script), Stage()
    environment = probe_environment(stage.plans(Wishes()))
    environment["PYTHONPATH"] += f":{ROOT}/src"
    stage.begin(Setting(named("work", places_in(script))[0], 0.75))
    process = lab.start(python, script, env=lab.environment | environment)
    renewer = threading.Thread(target=lambda: eventually(lambda: stage.read() and process.poll() is not None))
    renewer.start()
    done = finish(process)
    renewer.join()
    assert (done.returncode, done.stdout) == (plain.returncode, plain.stdout)
    assert plain.returncode == 3
    assert stage.read().of(0).events == 10
    assert stage.read().delay > 0


def test_a_paused_program_goes_on_when_truthprof_is_killed(lab):
    """At 100%, the endless target stops virtual time, and with it the main thread."""
    source = """
        import os, sys, threading, time, truthprof
        def endless():
            while True:
                time.sleep(0.05)
        threading.Thread(target=endless, daemon=True).start()
        while not os.path.exists("killed"):
            time.sleep(0.002)
            truthprof.progress()
        for _ in range(20):
            time.sleep(0.002)
            truthprof.progress()
        print("finished")
    """
    controller = """
        import os, subprocess, sys, time
        from truthprof.experiments.causal.stage import Stage
        from truthprof.probe.causal.board import Setting
        from truthprof.probe.places import Wishes
        from truthprof.record.probing import probe_environment
        stage = Stage()
        os.environ |= probe_environment(stage.plans(Wishes(["endless"])))
        subprocess.Popen([sys.executable, "app.py"])
        while not stage.points():
            time.sleep(0.01)
        stage.begin(Setting(stage.places("endless")[0], 1))
        while stage.read().delay < 0.3:
            time.sleep(0.01)
        print("ready", flush=True)
        while stage.read():
            time.sleep(0.01)
    """
    lab.write(source)
    process = lab.start_until_ready(sys.executable, lab.write(controller, "controller.py"))
    process.send_signal(signal.SIGKILL)
    (lab.folder / "killed").touch()
    assert finish(process).stdout == "finished\n"


def test_a_program_without_progress_is_run_once_and_says_so(lab):
    source = "import sys, time\nopen('runs', 'a').write('x')\ntime.sleep(0.3)\nprint('out')\nsys.exit(4)"
    done = causal(lab, source, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, (lab.folder / "runs").read_text()) == (4, "x")
    assert (report["progress"], [target["curve"] for target in report["targets"]]) == (None, [[]])
    assert "out\n" in done.stderr and "No progress was seen" in done.stderr and "--repeat" in done.stderr


def test_with_leave_to_repeat_a_whole_run_is_the_unit(lab):
    source = "import time\nopen('runs', 'a').write('x')\ndef nap(): time.sleep(0.1)\nnap()"
    process = lab.start(TRUTHPROF, "causal", "--repeat", "--json", "--target=nap", lab.write(source))
    eventually(lambda: (lab.folder / "runs").exists() and len((lab.folder / "runs").read_text()) > 14)
    process.send_signal(signal.SIGINT)
    report = json.loads(finish(process).stdout)
    assert report["progress"]["kind"] == "runs"
    # The probe's own account of the naps, which load can only dilute.
    (target,) = report["targets"]
    assert target["share"] > 0 and len(target["curve"]) == 5


def test_requests_through_the_middleware_are_progress_and_a_short_run_is_called_thin(lab):
    source = """
        import time, truthprof
        def app(environ, start):
            time.sleep(0.002)
            start("200 OK", [])
            return [b""]
        served = truthprof.WSGIMiddleware(app)
        for _ in range(100):
            served({}, lambda *_: None)
    """
    report = json.loads(causal(lab, source, "--json", "--target=app", "--target=missing").stdout)
    assert report["progress"]["kind"] == "requests"
    assert ["missing" in report["notes"][0], "too thin" in report["notes"][1]] == [True, True]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--target", "app.py:99"], "no statement or function is on that line"),
        (["--target", "/nowhere/app.py:1"], "no such file"),
        (["--target", "12"], "neither a FUNCTION nor FILE:LINE"),
        (["-o", "nowhere/out.json"], "cannot write"),
        (["-o", "app.py"], "would be lost"),
    ],
)
def test_bad_options_are_refused_before_the_program_starts(lab, options, cause):
    assert_refused(causal(lab, "open('ran', 'w')", *options), cause)
    assert not (lab.folder / "ran").exists()


def test_marks_do_nothing_without_a_profiler(lab):
    source = "import sys, truthprof\nwith truthprof.latency('a'): truthprof.progress('b')\nprint(*sys.modules)"
    modules = lab.call(sys.executable, lab.write(source)).stdout.split()
    assert [name for name in modules if name.startswith("truthprof.")] == [
        "truthprof.probe",
        "truthprof.probe.progress",
    ]
