"""`truthprof.profile`, `truthprof.load`, pytest and IPython."""

import html
import re
import sys

import pytest
from harness import PATIENCE, ROOT, UNPRIVILEGED, Recording, eventually
from jupyter_client.manager import KernelManager

import truthprof

PRELUDE = """
import asyncio, os, sys, threading, time, truthprof
def before(): time.sleep(0.1)
def first(): time.sleep(0.03)
def second(): time.sleep(0.1)
def after(): time.sleep(0.1)
"""


def run(lab, source, prefix=()):
    return lab.recorded(lab.call(*prefix, sys.executable, lab.write(PRELUDE + source)))


def test_a_block_is_recorded_from_its_first_instant_to_its_last_without_root(lab):
    recording = run(
        lab,
        """
before()
with truthprof.profile("out.tprof") as p:
    began = time.perf_counter()
    os.chdir("/")
    first()
    print(time.perf_counter() - began)
    second()
    lasted = time.perf_counter() - began
after()
try:
    os.wait()
except ChildProcessError:
    print(p.result.findings()[0].frame.function, p.path, lasted)
""",
        UNPRIVILEGED,
    )
    first, top, path, lasted = recording.done.stdout.split()
    assert (top, path, recording.done.stderr) == ("second", str(lab.out), "")
    assert recording.seconds().keys() - {"[unsampled]"} == {"<module>", "first", "second"}
    recording.assert_matches({"first": float(first), "<module>": float(lasted)})
    assert recording.report()["elapsed"] == pytest.approx(float(lasted), abs=0.02)


def test_as_a_decorator_it_keeps_every_call(lab):
    run(
        lab,
        """
@truthprof.profile("out.tprof")
def down(depth, work):
    return down(depth - 1, work) if depth else work() or "result"

@truthprof.profile("async.tprof")
async def coroutine():
    await asyncio.sleep(0)
    first()

assert down(3, first) == down(0, second) == "result" and down.__name__ == "down"
asyncio.run(coroutine())
""",
    )
    for name, function in [("out.1", "first"), ("out", "second"), ("async", "first")]:
        assert Recording(lab.folder / f"{name}.tprof").seconds().keys() & {"first", "second"} == {function}


def test_failures_are_clear_and_lose_nothing(lab):
    lab.write("precious", "notes.txt")
    done = run(
        lab,
        """
def attempt(*arguments, body=second, **options):
    try:
        with truthprof.profile(*arguments, **options):
            body()
    except (truthprof.TruthprofError, ZeroDivisionError) as error:
        print(error)

attempt("out.tprof")
attempt("out.tprof", body=lambda: first() or 1 / 0)
attempt("notes.txt")
attempt("missing/out.tprof")
attempt(rate=0)
attempt(body=lambda: attempt("inner.tprof"))
""",
    ).done
    causes = ["division by zero", "not a recording", "No such file", "rate must be", "inside another"]
    assert all(cause in line for cause, line in zip(causes, done.stdout.splitlines(), strict=True))
    assert "second" in Recording(lab.out).seconds() and "first" in Recording(lab.folder / "out.1.tprof").seconds()
    assert (lab.folder / "notes.txt").read_text() == "precious"


def test_forks_are_followed_and_a_sudden_end_leaves_a_recording(lab):
    source = """
with truthprof.profile("out.tprof"):
    if os.fork():
        os.wait()
        first()
        os._exit(0)
    second()
"""
    recording = run(lab, source)
    eventually(lambda: truthprof.load(lab.out).trust().provenance.complete)
    assert {"first", "second"} <= recording.seconds().keys()


def test_a_block_inside_a_profiled_program(lab):
    outer = lab.profile(PRELUDE + 'with truthprof.profile("inner.tprof"): second()\nafter()')
    assert {"second", "after"} <= outer.seconds().keys()
    assert "second" in Recording(lab.folder / "inner.tprof").seconds()


def test_load_gives_filters_tables_and_a_data_frame():
    path = ROOT / "tests/recordings/version-1.tprof"
    profile, recording = truthprof.load(path), Recording(path)
    assert isinstance(profile, truthprof.Profile) and profile.metrics == {"wall": "seconds", "cpu": "seconds"}
    assert profile.to_pandas().to_dict("records") == recording.report()["rows"]
    part = profile.thread("helper").between(0.05).hide("threading")
    expected = recording.report("--thread", "helper", "--from", 0.05, "--hide", "threading", "--by", "line")
    assert [(row.line, row.inclusive.low) for row in part.table("line")] == [
        (r["line"], r["low"]) for r in expected["rows"]
    ]
    assert profile.focus("threading").total() + profile.ignore("threading").total() == pytest.approx(profile.total())
    assert profile.focus("nothing like it").to_pandas().empty
    for mistake in [
        lambda: profile.total("joy"),
        lambda: profile.table("joy"),
        lambda: profile.focus("("),
        lambda: truthprof.load("none"),
    ]:
        with pytest.raises(truthprof.TruthprofError):
            mistake()


SUITE = """
import threading, time, pytest

@pytest.fixture
def server():
    threading.Thread(target=lambda: [time.sleep(0.01) for _ in range(1000)], daemon=True).start()

def test_with_a_server(server): pass

@pytest.mark.parametrize("seconds", [0.2, 0.4])
def test_slow(seconds):
    time.sleep(seconds)

def test_failing():
    end = time.perf_counter() + 0.1
    while time.perf_counter() < end: pass
    assert False
"""


@pytest.mark.parametrize("options", [[], ["-n", 2]])
def test_pytest_reports_by_test(lab, options):
    done = lab.call(
        *UNPRIVILEGED, sys.executable, "-m", "pytest", "--truthprof", *options, lab.write(SUITE, "test_it.py")
    )
    assert done.returncode == 1 and "1 failed, 3 passed" in done.stdout
    assert re.search(r"test_it.py::test_slow\[0.4\] +[\d.]+ m?s\n.*test_it.py:11 +time.sleep", done.stdout)
    recording = Recording(lab.folder / "pytest.tprof")
    tests = {test["test"].partition("::")[2]: test for test in recording.report()["tests"]}
    assert len(tests) == 4 and tests["test_slow[0.4]"]["total"] >= 0.4
    labelled = recording.seconds("--by", "label")
    assert labelled.get("test=test_it.py::test_with_a_server", 0) < 2 * tests["test_with_a_server"]["total"] + 0.03
    assert "test_failing" not in recording.seconds("--label", "test=test_it.py::test_slow[0.2]")


def test_pytest_without_the_option_is_left_alone(lab):
    lab.write("import sys\ndef test_it(): assert 'truthprof.probe.labels' not in sys.modules", "test_it.py")
    assert lab.call(sys.executable, "-m", "pytest").returncode == 0
    assert not list(lab.folder.glob("*.tprof"))


class Notebook:
    def __init__(self, lab):
        self.manager = KernelManager(transport="ipc", ip=str(lab.folder / "k"))
        self.manager.start_kernel(cwd=lab.folder, env=lab.environment | {"IPYTHONDIR": str(lab.folder)})
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)

    def outputs(self, request, until="idle"):
        """By kind of message, their contents."""
        found = {}
        while until not in found:
            message = self.client.get_iopub_msg(timeout=PATIENCE)
            if message["parent_header"].get("msg_id") == request:
                found[message["content"].get("execution_state", message["msg_type"])] = message["content"]
        return found

    def run(self, cell):
        return self.outputs(self.client.execute(cell))


@pytest.fixture
def notebook(lab):
    notebook = Notebook(lab)
    notebook.run("%load_ext truthprof\nimport asyncio, time")
    yield notebook
    notebook.client.stop_channels()
    notebook.manager.shutdown_kernel(now=True)


def test_the_magic_shows_the_report_with_the_cells_source(lab, notebook, visit):
    outputs = notebook.run("%%truthprof -o cell.tprof\ndef nap():\n    # a remark\n    time.sleep(0.2)\nnap()\n6 * 7")
    assert outputs["execute_result"]["data"]["text/plain"] == "42"
    shown = outputs["display_data"]["data"]
    assert re.search(r"1 .*Cell In\[2\]:4 +time.sleep\(0.2\)", shown["text/plain"])
    assert "Blocking" not in shown["text/plain"]
    frame = visit(lab.write(shown["text/html"], "notebook.html")).frame_locator("iframe")
    assert "# a remark" in frame.locator(".listing").inner_text()
    frame.locator("#inverted").check()
    assert "nap" in Recording(lab.folder / "cell.tprof").seconds()
    assert "display_data" not in notebook.run("nap()")
    assert "usage: %%truthprof" in notebook.run("%%truthprof --rate fast\nnap()")["stream"]["text"]
    assert notebook.run("%%truthprof\n1 / 0")["error"]["ename"] == "ZeroDivisionError"


@pytest.mark.parametrize("wait", ["time.sleep(100)", "while True: await asyncio.sleep(0.05)"])
def test_an_interrupted_cell(notebook, wait):
    cell = f"%%truthprof\nkept = 5\ntime.sleep(0.1)\nprint('started', flush=True)\n{wait}"
    request, queued = notebook.client.execute(cell), notebook.client.execute("kept = 'overwritten'")
    notebook.outputs(request, until="stream")
    notebook.manager.interrupt_kernel()
    outputs = notebook.outputs(request)
    assert "error" in outputs
    assert "time.sleep(0.1)" in html.unescape(outputs["display_data"]["data"]["text/html"])
    notebook.outputs(queued)
    assert notebook.run("kept")["execute_result"]["data"]["text/plain"] == "5"
