"""Features combine. A few runs, each with all the options that can share one, cover the pairs between them."""

import math
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from harness import TRUTHPROF, Recording, assert_refused, finish, interpreter

import truthprof

PLACES, TICKS, HOARD, MEAN = ["main", "fork", "spawn", "thread", "task"], 50, 20e6, 200_000
TIMED = f"--heap-mean {MEAN} --tables --locks --native --counters --args compute --trace tick --rate 200".split()
COUNTED = ["--callers", "--tables"]
APP = """
    import everything, sys
    if __name__ == "__main__":
        print("ready", flush=True)
        everything.main()
        sys.stdin.read()
        sys.exit(3)
"""


def by_running(lab, options, python):
    done = lab.call(*lab.run_command(APP, *options, "--html", "out.html", python=python))
    assert (done.stdout, done.returncode) == ("ready\ndone\n", 3), done.stderr
    assert "Cell" in done.stderr
    assert (lab.folder / "out.html").exists()


def by_attaching(lab, options, python, command="attach"):
    process = lab.target(APP, python)
    recorder = lab.start(TRUTHPROF, command, process.pid, "-o", lab.out, "--duration", 50, *options)
    assert process.stdout.readline() == "done\n"
    recorder.send_signal(signal.SIGINT)
    lab.recorded(finish(recorder))
    done = finish(process)
    assert (done.stdout, done.stderr, done.returncode) == ("", "", 3)


def by_watching(lab, options, python):
    by_attaching(lab, options, python, "top")


def in_pytest(lab, options, python):
    lab.write("import everything\ndef test_it(): everything.main()", "test_it.py")
    line = " ".join([*options, "-o", lab.out.name])
    done = lab.call(python, "-m", "pytest", "-q", f"--truthprof-options={line}")
    assert "1 passed" in done.stdout, done.stdout + done.stderr
    assert "Cell" in done.stdout


def in_a_cell(lab, options, python):
    cell = f"%%truthprof -o {lab.out} {' '.join(options)}\neverything.main()"
    cells = f"['%load_ext truthprof', 'import everything', {cell!r}]"
    source = f"from IPython import InteractiveShell\nfor cell in {cells}: InteractiveShell.instance().run_cell(cell)"
    done = lab.call(python, "-c", source, env=lab.environment | {"IPYTHONDIR": str(lab.folder)})
    assert done.stdout.startswith("done\n"), done.stdout + done.stderr


def record(lab, way, version, options):
    lab.use_checkout()
    way(lab, options, interpreter(version) if version else sys.executable)
    report = Recording(lab.out).report()
    assert [bad["key_type"] for bad in report["tables"]["bad_hashes"]] == ["everything.Cell"]
    return report, truthprof.load(lab.out)


@pytest.mark.parametrize(
    ("way", "version", "capture_mode"),
    [(by_running, "3.14t", "preempt"), (by_attaching, "3.15", "stop"), (in_pytest, None, "preempt")],
)
def test_all_that_goes_with_times_finds_its_part_in_every_place(lab, way, version, capture_mode):
    report, profile = record(lab, way, version, [*TIMED, "--capture", capture_mode])
    assert [(trace["function"], trace["count"]) for trace in report["traces"]] == [("tick", TICKS * len(PLACES))]
    # A recorder that a busy machine has kept far behind leaves native stacks out, and says so.
    fell_behind = "only their Python frames" in str(report["trust"])
    for place in PLACES:
        here = profile.label(place=place)
        assert here.focus("^hoard$").total("alloc") == pytest.approx(HOARD, abs=5 * math.sqrt(HOARD * MEAN)), place
        assert here.focus("^touch$").total("page-faults"), place
        assert here.total("rows") == 1000, place
        assert here.focus("^compress$").focus("deflate").total() or (fell_behind and place != "main"), place
        assert here.focus("^hold$").total("lock-blame"), place
        assert "compute(size=7)" in [row.function for row in here.table("args")], place
    assert profile.label(place="task").focus("^compress$" if fell_behind else "deflate").total("task-wall")
    assert version == "3.14t" or profile.focus("^hog$").total("gil-blame")
    exported = lab.folder / "alloc.speedscope.json"
    Recording(lab.out).output("export", "--metric", "alloc", "--label", "place=fork", "-o", exported)
    assert Recording(exported).report()["total"] == pytest.approx(profile.label(place="fork").total("alloc"))
    assert not profile.focus(r"/hook-.*\.so").total()


@pytest.mark.parametrize(("way", "version"), [(by_running, "3.13"), (by_watching, "3.14t"), (in_a_cell, None)])
def test_all_that_goes_with_counts_finds_its_part_in_every_place(lab, way, version):
    report, profile = record(lab, way, version, COUNTED)
    (ticks,) = [count for count in report["counts"] if count["function"] == "tick"]
    assert [(caller["function"], caller["calls"]) for caller in ticks["callers"]] == [("visit", TICKS * len(PLACES))]
    assert [profile.label(place=place).total("rows") for place in PLACES] == [1000] * len(PLACES)


PROBES_ARE_OUT = """
    import gc, os, sys, threading, time, work
    def tick(): pass
    def state(): return tick.__code__, threading.Lock.acquire, os._exit, sys.monitoring.get_tool(4), dict(os.environ)
    before = state()
"""


def test_each_block_has_only_its_own_calls_and_leaves_no_probe(lab):
    source = """
    import truthprof
    for number, options in enumerate([dict(trace="tick", locks=True, tables=True), dict(calls=True)] * 2):
        tick()
        with truthprof.profile(f"{number}.tprof", **options):
            for _ in range(5000 * (number > 0) + 1): tick()
        assert state() == before
    """
    done = lab.call(sys.executable, lab.write(PROBES_ARE_OUT + source))
    assert (done.returncode, done.stderr) == (0, "")
    for number in range(4):
        report = Recording(lab.folder / f"{number}.tprof").report()
        topic, field = ("counts", "calls") if number % 2 else ("traces", "count")
        assert [(one["function"], one[field]) for one in report[topic]] == [("tick", 5000 * (number > 0) + 1)]


@pytest.mark.parametrize("options", [["--trace", "tick", "--locks"], ["--calls"]])
def test_a_recorder_that_is_killed_leaves_no_probe(lab, options):
    source = """
    work.ready()
    while state() == before: time.sleep(0.01)
    work.ready()
    while state() != before: gc.collect()
    """
    process = lab.target(PROBES_ARE_OUT + source, interpreter("3.15"))
    recorder = lab.start(TRUTHPROF, "attach", process.pid, *options)
    assert process.stdout.readline() == "ready\n"
    held = map(os.path.realpath, Path(f"/proc/{recorder.pid}/fd").iterdir())
    script = next(Path(name) for name in held if name.endswith("/start.py")).read_text()
    recorder.kill()
    assert (finish(process).stderr, process.returncode) == ("", 0)
    for folder in set(re.findall(r"'(/[^']*/truthprof-\w+)", script)):
        shutil.rmtree(folder)


def test_attach_reads_the_tables_of_any_version_but_cannot_start_a_probe_in_an_old_one(lab):
    source = "import work\nkept = dict.fromkeys(map(float, range(5000)))\nwork.ready()\nwork.wait_for_test()"
    process = lab.target(source, interpreter("3.11"))
    key_types = lab.attach(process.pid, "--tables", seconds=0.1).report()["tables"]["key_types"]
    assert "float" in [group["key_type"] for group in key_types]
    assert_refused(lab.truthprof("attach", process.pid, "--locks"), "attach --locks needs CPython 3.14")
    assert_refused(lab.truthprof("attach", process.pid, "--calls", "--heap"), "--calls allocates at each call")
    assert_refused(lab.truthprof("top", lab.out, "--native"), "--native is for recording a process")
