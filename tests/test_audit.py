"""The audit on its calibration programs, with sound, broken and real profilers."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import ROOT, TRUTHPROF, assert_refused, eventually, finish, interpreter

from truthprof.experiments.audit.cases import CASES, FOLDER, function_lines


def audit(lab, *options, cases, seconds=0.5):
    process = lab.start(
        TRUTHPROF, "audit", "--json", "--seconds", seconds, *options, *[f"--case={name}" for name in cases]
    )
    done = finish(process, patience=170)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["profilers"]


def broken(fault):
    return (
        "--command",
        f"{sys.executable} {ROOT}/tests/programs/broken_profiler.py {fault} {{out}} {{python}} {{script}}",
    )


def test_every_calibration_program_runs_and_matches_its_description(lab, python):
    assert {case.name for case in CASES} == {file.stem for file in FOLDER.glob("[a-z]*.py")}
    lab.environment |= {"TRUTH_SECONDS": "0.02", "TRUTH_OUT": str(lab.folder / "truth"), "PYTHONDONTWRITEBYTECODE": "1"}
    for case in CASES:
        done = lab.call(python, case.script)
        assert done.returncode == 0, done.stderr
        regions = json.loads((lab.folder / "truth").read_text())["spent"].keys()
        assert regions >= {*case.victims, *case.calling, *case.sleeping, *case.regions.values()}
        assert function_lines(case.script).keys() >= {*case.callers, *(region.partition(":")[0] for region in regions)}


def test_a_sound_profiler_is_cleared(lab):
    for profiler in audit(lab, "--profiler", "truthprof", *broken("none"), cases=["plain", "lines", "short_calls"]):
        assert (profiler["trusted"], profiler["biases"]) == (True, [])
        for case in profiler["cases"]:
            low, high = case["intervals"]["error"]
            assert low <= case["error"] <= high
            assert case["runs"] >= 3
            assert not case["impossible"]
            assert min(case["memory"], case["disk"], case["cpu"]) > 0


@pytest.mark.parametrize(
    ("fault", "case", "seconds", "bias"),
    [
        ("drops", "plain", 4, "misplaced time"),
        ("shifts", "lines", 0.5, "wrong lines"),
        ("tears", "short_calls", 0.5, "torn stacks"),
        ("blind", "waiting", 0.5, "blind to waiting"),
    ],
)
def test_a_broken_profiler_is_caught(lab, fault, case, seconds, bias):
    (profiler,) = audit(lab, *broken(fault), cases=[case], seconds=seconds)
    assert not profiler["trusted"]
    assert bias in profiler["biases"]


@pytest.mark.parametrize(
    ("name", "case", "bias"),
    [
        ("cProfile", "call_bias", "call overhead"),
        ("cProfile", "dispatch", "caller averaging"),
        ("scalene-cpu", "safepoint", "safepoint"),
        ("austin", "code_churn", "stale names"),
        ("line_profiler", "library", None),
        ("pyinstrument", "plain", None),
        ("yappi", "plain", None),
        ("py-spy", "plain", None),
        ("cpython", "plain", None),
        ("cpython-blocking", "plain", None),
    ],
)
def test_real_peers(lab, name, case, bias):
    version = {"austin": "3.13", "cpython": "3.15", "cpython-blocking": "3.15"}.get(name)
    pythons = ["--python", interpreter(version) if version else sys.executable]
    (profiler,) = audit(
        lab, "--profiler", name, *pythons, *["--runs", 2] * (not bias), cases=[case], seconds=1 if bias else 0.4
    )
    assert profiler["version"]
    assert profiler["cases"][0]["error"] < 100, profiler
    assert not bias or bias in profiler["biases"]


def test_what_a_tool_does_not_measure_is_not_applicable(lab):
    cpu_only = "truthprof run -o {out}.tprof -- {python} {script}"
    cpu_only += "; truthprof export {out}.tprof --metric cpu --format speedscope -o {out}"
    options = ["--profiler", "yappi", "--command", cpu_only, "--runs", 2]
    for profiler in audit(lab, *options, cases=["waiting"]):
        assert [case["status"] for case in profiler["cases"]] == ["not applicable"]
        assert (profiler["biases"], profiler["trusted"], profiler["cases"][0]["error"]) == ([], False, None)


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("echo no luck; exit 3 # {out} {script}", "crashed", "crashed with status 3.*no luck"),
        ("{python} {script} # {out}", "crashed", "wrote no profile"),
        ("{python} {script}; echo '<html>' > {out}", "crashed", "its output is not"),
        ("sleep 99 # {out} {script}", "hung", "hung"),
    ],
)
def test_a_peer_that_fails_gets_a_row_that_says_so(lab, command, status, cause):
    impatient = "from truthprof.experiments.audit import rounds; rounds._PATIENCE = 3; import truthprof.__main__"
    truthprof = [sys.executable, "-c", impatient] if status == "hung" else [TRUTHPROF]
    done = lab.call(*truthprof, "audit", "--command", command, "--case", "plain", "--seconds", 0.1)
    assert done.returncode == 0
    assert re.search(f"plain .*{status}", done.stdout)
    assert re.search(cause, done.stdout)


def test_stopping_the_audit_ends_the_peer(lab):
    process = lab.start(TRUTHPROF, "audit", "--command", "echo $$ > pid; exec sleep 99 # {out} {script}")
    pid = int(eventually(lambda: (lab.folder / "pid").exists() and (lab.folder / "pid").read_text()))
    os.kill(process.pid, signal.SIGTERM)
    assert "Traceback" not in finish(process).stderr
    assert not Path(f"/proc/{pid}").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--profiler", "gprof"], "no profiler called gprof.*py-spy"),
        (["--case", "nothing"], "no case called nothing"),
        (["--command", "tool {script}"], "needs {out}"),
        (["--python", "no-such-python"], "no such program"),
        (["--python", "true", "--profiler", "scalene"], "scalene: not installed"),
        (["--at", "main"], "--at is for a PROGRAM"),
        (["--", "ls"], "python SCRIPT"),
        (["--profiler", "truthprof", "--", "python", "missing.py"], "ended with status 2.*missing.py"),
    ],
)
def test_bad_input(lab, arguments, cause):
    assert_refused(lab.truthprof("audit", *arguments), cause)
