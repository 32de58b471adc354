"""`compare` on real commands. Verdicts are checked on a fake clock, which no load can disturb."""

import itertools
import json
import re
import shlex
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from harness import TRUTHPROF, assert_refused, eventually, finish
from terminal import Terminal

from truthprof.cli.compare import compare
from truthprof.experiments.compare.stopwatch import Run

PYTHON = shlex.quote(sys.executable)
QUICK = "--no-profile", "--time-limit", 0.5


def outcome(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.timed
def test_the_cause_of_a_slowdown_is_named(lab):
    lab.write("import sys, time\ndef nap():\n    time.sleep(float(sys.argv[1]))\nnap()")
    commands = [f"{PYTHON} -S app.py {seconds}" for seconds in (0.03, 0.6)]
    found = outcome(lab.truthprof("compare", "--json", "--time-limit", 1, "--warmup", 0, *commands))
    assert found["ratio"] == pytest.approx(sum(found["b"]["times"]) / sum(found["a"]["times"]))
    assert found["low"] < found["ratio"] < found["high"] and min(found["b"]["times"]) > 0.6
    assert found["b"]["cpu"] < found["b"]["time"] - 0.5
    assert found["diff"]["changes"][0]["function"] == "nap"
    assert [path.name for path in lab.folder.iterdir()] == ["app.py"]


@pytest.mark.parametrize(
    ("slower", "limit", "verdict", "status"),
    [(1.3, 20, "B is slower", 1), (1.3, 40, "B is slower", 0), (0.7, 0, "B is faster", 0), (1, 0, "no detectable", 0)],
)
def test_the_gate_needs_a_proven_rise_above_its_limit(monkeypatch, slower, limit, verdict, status):
    done = on_a_fake_clock(monkeypatch, lambda n: 1, lambda n: slower + 0.01 * (-1) ** n, "--fail-above", limit)
    assert verdict in done.stdout and "drifted" not in done.stdout and "humps" not in done.stdout
    assert done.exit_code == status and ("is above the limit" in done.stderr) == bool(status)
    assert ("not ruled out" in done.stderr) == (slower == 1)


def test_drift_and_humps_are_warned_of(monkeypatch):
    done = on_a_fake_clock(monkeypatch, lambda n: 1 + n / 1000, lambda n: 1 + n % 2, "--precision", 1e-6)
    assert "A's times drifted" in done.stdout and "B's times have two humps, near 1.00 s and 2.00 s" in done.stdout
    assert "until the time limit" in done.stdout


def on_a_fake_clock(monkeypatch, a, b, *options):
    """`a` and `b` give the seconds of each side's nth run."""
    times, spent = {"a": map(a, itertools.count()), "b": map(b, itertools.count())}, [0]

    def time_run(command, *_):
        spent.append(next(times[command]))
        return Run(0, spent[-1], spent[-1], 1, "")

    monkeypatch.setattr("truthprof.experiments.compare.contender.time_run", time_run)
    monkeypatch.setattr("truthprof.experiments.compare.race.time", SimpleNamespace(monotonic=lambda: sum(spent)))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    arguments = ["--no-profile", "--time-limit", "400", *map(str, options), "a", "b"]
    return CliRunner().invoke(compare, arguments, catch_exceptions=False)


def test_runs_are_warmed_up_paired_in_both_orders_and_unprofiled(lab):
    note = 'echo "{} $PYTHONHASHSEED $PYTHONPATH $# $(cat)" >>log; echo noise'
    found = outcome(lab.truthprof("compare", "--json", *QUICK, "--warmup", 30, *map(note.format, "AB"), input="input"))
    runs = [line.split() for line in (lab.folder / "log").read_text().splitlines()]
    firsts, seconds = runs[::2], runs[1::2]
    assert len(firsts) == len(seconds) == found["pairs"] + 30
    assert all(one[0] != two[0] and one[1] == two[1] for one, two in zip(firsts, seconds, strict=True))
    assert len({run[1] for run in runs}) >= len(firsts) - 1
    assert {run[0] for run in firsts} == {"A", "B"}
    assert {tuple(run[2:]) for run in runs} == {(lab.environment["PYTHONPATH"], "0")}


def test_memory_is_the_commands_own_and_no_python_means_no_profile(lab):
    large = f"{PYTHON} -S -c 'b\"x\" * 50_000_000' | cat"
    found = outcome(lab.truthprof("compare", "--json", "--time-limit", 0.5, "--warmup", 0, "cat", large))
    assert found["a"]["memory"] < 10e6 and 50e6 < found["b"]["memory"] < 80e6 and found["memory"]["low"] > 4
    assert found["diff"] is None and found["notes"] == ["A has no profile: it started no Python process."]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["true", "echo oh no; exit 3"], r"B \(echo oh no; exit 3\) failed with status 3: oh no"),
        (["echo >>n; test $(wc -l <n) -lt 4", "true"], r"A \(.*\) failed with status 1"),
        (["true", "kill -USR1 $$"], "B .* was killed by signal"),
        (["--time-limit", 0.05, "sleep 100", "sleep 100"], "was stopped after 0.5 s"),
        (["python", "a.py", "b.py"], "two commands"),
        (["true", " "], "empty"),
    ],
)
def test_a_failure_is_named(lab, arguments, cause):
    assert_refused(done := lab.truthprof("compare", *arguments), cause)
    assert done.returncode == 2 and not done.stdout


def test_ctrl_c_shows_what_is_known_so_far(lab):
    counted = "echo >>{0}; test $(wc -l <{0}) -lt 14 || sleep 100"
    terminal = Terminal(lab, TRUTHPROF, "compare", "--precision", 1e-6, *map(counted.format, "ab"))
    terminal.wait_for(r"timing.* 12 pairs: .*% to ")
    eventually(lambda: any((lab.folder / name).stat().st_size == 14 for name in "ab"))
    terminal.press("\x03")
    assert terminal.finish() == 130
    assert re.search(r"12 pairs of runs, until Ctrl-C.*peak memory", terminal.text, re.DOTALL)


def test_nothing_outlives_it(lab):
    command = "timeout 100 sh -c 'echo $$ >pid.new; mv pid.new pid; exec sleep 100'"
    process = lab.start(TRUTHPROF, "compare", command, command)
    eventually((lab.folder / "pid").exists)
    process.send_signal(signal.SIGTERM)
    assert finish(process).returncode == 128 + signal.SIGTERM
    assert not Path("/proc", (lab.folder / "pid").read_text().strip()).exists()
