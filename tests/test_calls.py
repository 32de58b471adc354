"""Counts are exact, traced times are true, and the program notices neither."""

import json
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest
from harness import ROOT, Recording, assert_refused, interpreter

from truthprof.probe.naming import is_named

EVERY_KIND = """
    import asyncio, marshal, posixpath, sys, threading, colorsys, types

    def plain(): pass
    def raising(): raise ValueError
    def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
    def numbers(): yield from range(5)
    def outer():
        def inner(): return outer
        return inner
    def hammered(): pass
    def hammer():
        for _ in range(20_000): hammered()
    async def task():
        for _ in range(3): await asyncio.sleep(0)
    class Thing:
        @property
        def size(self): return 1
    class Last:
        def __del__(self, plain=plain): plain()

    sys.setswitchinterval(1e-5)
    threads = [threading.Thread(target=hammer) for _ in range(4)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
    exec("def made(): pass")
    square = lambda n: n * n
    for _ in range(7):
        plain(), made(), list(numbers()), outer()(), Thing().size, sum(n for n in range(4)), list(map(square, [1, 2]))
        posixpath.commonpath(["a"]), colorsys.rgb_to_yiq(0, 0, 0)
        try: raising()
        except ValueError: pass
    fib(10)
    asyncio.run(task())
    last = Last()
"""
TRUTH = {
    **dict.fromkeys(["made", "raising", "outer.<locals>.inner", "Thing.size", "commonpath", "rgb_to_yiq"], (7, 0)),
    "plain": (8, 0),
    "numbers": (7, 35),
    "<genexpr>": (7, 28),
    "<lambda>": (14, 0),
    "fib": (177, 0),
    "hammered": (80_000, 0),
    "task": (1, 3),
    "<module>": (1, 0),
}


def counted(recording):
    """By name; of those that have none of their own, only the script's."""
    return {
        count["function"]: (count["calls"], count["resumes"])
        for count in recording.report()["counts"]
        if not count["function"].startswith("<") or count["file"].endswith("app.py")
    }


def traced(recording):
    return {trace["function"]: trace for trace in recording.report()["traces"]}


def test_every_kind_of_function_is_counted_exactly(lab, python):
    recording = lab.profile(EVERY_KIND, "--calls", python=python)
    assert TRUTH.items() <= counted(recording).items()
    report = recording.report()
    assert report["metrics"] == {"calls": "count", "resumes": "count"}
    assert not report["trust"]["notes"]
    assert not [row for row in report["rows"] if "truthprof/probe/" in row["file"] and "boot" not in row["file"]]
    assert "80,000 calls" in recording.done.stderr
    assert "%" not in recording.done.stderr


@pytest.mark.parametrize("version", ["3.11", "3.13", "3.14t"])
def test_callers_are_known_by_their_line(lab, version):
    recording = lab.profile(EVERY_KIND, "--callers", python=interpreter(version))
    assert TRUTH.items() <= counted(recording).items()
    callers = {
        count["function"]: {(caller["function"], caller["line"]): caller["calls"] for caller in count["callers"]}
        for count in recording.report()["counts"]
    }
    assert callers["fib"] == {("fib", 5): 176, ("<module>", 32): 1}
    assert callers["hammered"] == {("hammer", 12): 80_000}
    (row,) = [row for row in recording.report()["rows"] if row["function"] == "hammer"]
    assert row["self"] == row["inclusive"] == row["calls"] == 4


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.14t", "3.15"])
def test_wires_leave_all_other_bytecode_as_it_was(lab, version):
    lab.use_checkout()
    done = lab.call(interpreter(version), ROOT / "tests/programs/splice_check.py", "asyncio.tasks", "contextlib")
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 150


FAMILY = """
    import multiprocessing, os, sys, threading, warnings

    def work(): pass
    def busy(): pass
    def several(count):
        for _ in range(count): work()

    if sys.argv[1:]:
        several(10_000)
        os.kill(os.getpid(), 9)
    if __name__ == "__main__":
        warnings.simplefilter("ignore")
        several(1)
        thread = threading.Thread(target=lambda: [busy() for _ in range(100_000)])
        thread.start()
        for _ in range(20):
            if not os.fork():
                several(5)
                os._exit(0)
            os.wait()
        thread.join()
        child = multiprocessing.get_context("spawn").Process(target=several, args=[1000])
        child.start()
        child.join()
        os.execv(sys.executable, [sys.executable, __file__, "again"])
"""


@pytest.mark.parametrize(
    ("version", "option"), [("3.11", "--calls"), ("3.13", "--calls"), ("3.14t", "--calls"), ("3.13", "--trace=work")]
)
def test_each_call_counts_once_through_fork_spawn_exec_and_a_kill(lab, version, option):
    done = lab.call(*lab.run_command(FAMILY, option, python=interpreter(version)))
    assert done.returncode == -signal.SIGKILL, done.stderr
    recording = Recording(lab.out)
    if option == "--calls":
        assert {"work": (11_101, 0), "busy": (100_000, 0)}.items() <= counted(recording).items()
    else:
        assert traced(recording)["work"]["count"] == 11_101


WATCHED = """
    import cProfile, marshal, os, pstats, sys, traceback, tracemalloc, types

    def numbers():
        try:
            yield 1
            yield 2
        finally:
            print("closed")
    def leaf(n):
        "Its docstring."
        while n < 3: n += 1
        return [next(numbers()), 1 / (n - 4)]
    def follow(frame, event, _):
        if frame.f_code.co_filename != "<truthprof>":
            print(event, frame.f_code.co_name, frame.f_lineno)
            return follow

    sys.settrace(follow)
    leaf(0)
    try: leaf(4)
    except ZeroDivisionError: error = sys.exc_info()[1]
    sys.settrace(None)
    traceback.print_exception(error, file=sys.stdout)
    tracemalloc.start()
    with cProfile.Profile() as profile:
        leaf(1), leaf(2)
    print([entry[0] for key, entry in pstats.Stats(profile).stats.items() if key[2] == "leaf"], leaf.__doc__)
    print(types.FunctionType(marshal.loads(marshal.dumps(leaf.__code__)), globals())(5))
    print(sys.argv, sys.path, os.listdir("/proc/self/fd"))
"""


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_debuggers_profilers_and_tracebacks_see_what_they_would_without_it(lab, version):
    alone = lab.call(interpreter(version), lab.write(WATCHED))
    assert alone.returncode == 0, alone.stderr
    for options in (["--calls"], ["--callers"], ["--trace", "leaf", "--trace", "numbers"]):
        assert lab.profile(WATCHED, *options, python=interpreter(version)).done.stdout == alone.stdout


@pytest.mark.parametrize("option", ["--calls", "--trace=f"])
def test_coverage_measures_the_same(lab, option):
    lab.write("def f(x):\n    if x:\n        return 1\n    return 2\nfor _ in range(5): f(1)\n")
    command = [sys.executable, "-m", "coverage"]
    recording = lab.recorded(lab.truthprof("run", "-o", lab.out, option, "--", *command, "run", "--branch", "app.py"))
    files = json.loads(lab.call(*command, "json", "-q", "-o", "-").stdout)["files"]
    assert list(files) == ["app.py"]
    assert (files["app.py"]["missing_lines"], files["app.py"]["missing_branches"]) == ([4], [[2, 4]])
    assert (counted(recording)["f"][0] if option == "--calls" else traced(recording)["f"]["count"]) == 5


def test_pickled_and_cached_code_works_elsewhere(lab):
    source = """
        import cloudpickle, helper, pickle
        def shipped(): return helper.answer()
        open("f.pickle", "wb").write(cloudpickle.dumps(shipped))
        pickle.load(open("f.pickle", "rb"))()
    """
    lab.environment.pop("PYTHONDONTWRITEBYTECODE", None)
    lab.write("def answer(): return 42", "helper.py")
    assert traced(lab.profile(source, "--trace", "shipped"))["shipped"]["count"] == 1
    assert counted(lab.profile(source, "--calls"))["shipped"] == (1, 0)
    assert list(lab.folder.glob("__pycache__/helper*"))
    check = (
        "import pickle, helper; print(pickle.load(open('f.pickle', 'rb'))(), b'' in helper.answer.__code__.co_consts)"
    )
    assert lab.call(sys.executable, "-c", check).stdout == "42 False\n"


TIMED = """
    import asyncio, time, work

    def nap(seconds):
        time.sleep(seconds)
        if seconds > 0.01: raise ValueError
    def empty(): pass
    def unused(): pass
    def deep(n): return deep(n - 1) if n else time.sleep(0.02)
    class Service:
        async def handle(self): await asyncio.sleep(0.03)
    async def main(): await asyncio.gather(*[Service().handle() for _ in range(5)])

    times = []
    for seconds in [0.002] * 18 + [0.03] * 2:
        began = time.perf_counter()
        try: nap(seconds)
        except ValueError: pass
        times.append(time.perf_counter() - began)
    for _ in range(5000): empty()
    began = time.perf_counter()
    deep(50)
    work.tell({"naps": sorted(times), "deep": time.perf_counter() - began})
    asyncio.run(main())
"""


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.14t"])
def test_traced_latencies_lie_between_the_sleep_and_the_programs_own_clock(lab, version):
    names = ["nap", "app.py:empty", "app.unused", "deep", "Service.handle", "absent"]
    recording = lab.profile(TIMED, *(f"--trace={name}" for name in names), python=interpreter(version))
    traces, told = traced(recording), recording.told
    counts = {"nap": 20, "empty": 5000, "unused": 0, "deep": 51, "Service.handle": 5}
    assert {name: trace["count"] for name, trace in traces.items()} == counts
    assert not any(trace["unfinished"] for trace in traces.values())
    assert 0.002 * 0.99 <= traces["nap"]["p50"] <= told["naps"][9] * 1.01
    assert 0.03 * 0.99 <= traces["nap"]["p99"] <= told["naps"][-1] * 1.01
    assert 0.096 * 0.99 <= traces["nap"]["total"] <= sum(told["naps"])
    assert 0.019 <= traces["deep"]["total"] <= told["deep"]
    assert traces["Service.handle"]["min"] >= 0.029
    assert traces["empty"]["overhead"] > 0
    assert sum(bucket["count"] for bucket in traces["empty"]["histogram"]) == 5000
    assert "--trace absent: no Python function" in recording.done.stderr
    assert "5,000 calls" in recording.done.stderr


def test_a_timed_run_and_a_counting_run_give_the_cost_per_call(lab, visit):
    source = """
        import time, work
        def rare(): time.sleep(0.05)
        def often(): time.sleep(0.002)
        for _ in range(5):
            work.timed(rare)
            for _ in range(20): work.timed(often)
        work.tell(work.spent)
    """
    counts = lab.profile(source, "--calls").path.rename(lab.folder / "counts.tprof")
    timed = lab.profile(source)
    report = timed.report(counts)
    assert report == Recording(counts).report(timed.path)
    rows = {row["function"]: row for row in report["rows"]}
    calls = Counter(rare=5, often=100)
    assert {name: rows[name]["calls"] for name in calls} == calls
    timed.assert_matches(timed.told, {name: rows[name]["per_call"] * calls[name] for name in calls})
    assert rows["rare"]["per_call_low"] < rows["rare"]["per_call"] < rows["rare"]["per_call_high"]
    assert "in each of 100 calls" in timed.output("report", counts)
    assert "in each of 100 calls" in timed.output("report", counts, "--by", "function")
    page = lab.folder / "page.html"
    timed.output("report", counts, "--html", page)
    assert "in each of 100 calls" in visit(page).inner_text("main")
    Recording(counts).output("report", "--html", page)
    assert "100 calls" in visit(page).inner_text("main")
    assert_refused(lab.truthprof("report", counts, counts), "both of these came from")
    assert_refused(lab.truthprof("report", timed.path, counts, "--from", "0.1"), "--from cannot select among counts")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--calls", "--trace", "f", "app.py"], "cannot go with --trace"),
        (["--callers", "--native", "app.py"], "--callers distorts times"),
        (["--trace", "f()", "app.py"], "names no function"),
        (["--calls", "--", "python3", "-X", "dev", "-uI", "app.py"], "under python -I"),
    ],
)
def test_what_cannot_work_is_refused_before_the_program_starts(lab, arguments, cause):
    lab.write("print('started')")
    done = lab.truthprof("run", *arguments)
    assert_refused(done, cause)
    assert not done.stdout
    assert not list(lab.folder.glob("*.tprof"))


def test_a_child_that_shuts_the_probe_out_is_reported_and_nothing_is_left_behind(lab):
    source = """
        import json, os, subprocess, sys
        subprocess.run([sys.executable, "-I", "-c", "import time; time.sleep(1)"])
        print(json.dumps(json.loads(os.environ["TRUTHPROF_PROBE"])["counting"]["folder"]))
    """
    recording = lab.profile(source, "--calls")
    assert "are missing" in recording.report()["trust"]["notes"][0]
    assert not Path(recording.told).exists()


@pytest.mark.parametrize(
    ("wanted", "function", "file", "matches"),
    [
        ("load", "Store.load", "/a/db.py", True),
        ("load", "reload", "/a/db.py", False),
        ("db.load", "Store.load", "/a/db.py", False),
        ("a/db.py:Store.load", "Store.load", "/a/db.py", True),
        ("outer.inner", "outer.<locals>.inner", "/a/db.py", True),
        ("json.dumps", "dumps", "/lib/json/__init__.py", True),
        ("os.path.join", "join", "<frozen posixpath>", True),
        ("pandas.read_csv", "read_csv", "/lib/pandas/io/parsers/readers.py", True),
        ("polars.read_csv", "read_csv", "/lib/pandas/io/parsers/readers.py", False),
    ],
)
def test_a_function_is_named_as_its_users_know_it(wanted, function, file, matches):
    assert is_named(wanted, function, file) == matches
