"""Runs truthprof and the programs that it profiles, as real processes in a scratch folder."""

import contextlib
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import textwrap
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from truthprof.cli import truthprof as command_line

ROOT = Path(__file__).parent.parent
SCRIPTS = Path(sysconfig.get_path("scripts"))
TRUTHPROF = SCRIPTS / "truthprof"
VERSIONS = ["3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
FIRST_PATCHES = ["3.11.0", "3.12.0", "3.13.0", "3.14.0"]
#: Between them, every way of profiling beyond the default. Those that can share a run do.
MODES = {
    "native": ["run", "--native", "--counters"],
    "probed": ["run", "--heap", "--locks", "--tables", "--trace", "busy"],
    "counted": ["run", "--callers"],
    "causal": ["causal"],
}
PATIENCE = 60
#: Makes root an ordinary user who can still reach the checkout and the interpreters, wherever they are.
UNPRIVILEGED = [
    "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--securebits=+no_setuid_fixup",
    "--inh-caps=+dac_override", "--ambient-caps=+dac_override",
] * (os.getuid() == 0)  # fmt: skip


def need(available, what):
    """CI provides everything, so there a skip would hide a broken set-up."""
    if not available:
        (pytest.fail if os.environ.get("TRUTHPROF_TEST_ALL") else pytest.skip)(f"needs {what}")


def interpreter(version):
    path = Path(os.environ.get("TRUTHPROF_PYTHONS", ROOT / ".pythons"), version, "bin/python")
    if not path.exists() and version == f"3.{sys.version_info.minor}{sys.abiflags}":
        return Path(sys.executable)
    need(path.exists(), f"Python {version}; run tools/install_pythons")
    return path


def program(name):
    need(path := shutil.which(name), f"{name} on PATH")
    return path


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def assert_refused(done, cause):
    assert done.returncode != 0
    assert re.search(cause, done.stderr), done.stderr
    assert "Traceback" not in done.stderr


class Recording:
    def __init__(self, path, done=None):
        self.path, self.done = path, done

    @property
    def told(self):
        """The last thing that the program passed to `work.tell`."""
        return json.loads(self.done.stdout.splitlines()[-1])

    def output(self, command, *options):
        result = CliRunner().invoke(command_line, [command, str(self.path), *map(str, options)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def report(self, *options):
        return json.loads(self.output("report", "--json", *options))

    def seconds(self, *options, key="function"):
        """Inclusive time by one field of the rows."""
        totals = {}
        for row in self.report(*options)["rows"]:
            totals[row[key]] = totals.get(row[key], 0) + row["inclusive"]
        return totals

    def folded(self, *options):
        """Pairs of a stack's frames and its seconds."""
        rows = (line.rpartition(" ") for line in self.output("export", *options).splitlines())
        return [(stack.split(";"), int(weight) / 1e6) for stack, _, weight in rows]

    def call_chains(self):
        return [([frame.partition(" (")[0] for frame in stack], seconds) for stack, seconds in self.folded()]

    def slack(self):
        """Seconds by which chance and lateness may move any one figure: five standard errors at their largest."""
        report = self.report()
        trust = report["trust"]
        return 2.5 * (report["total"] - report["idle"]) / math.sqrt(trust["samples"]) + trust["missed"]

    def assert_names_discarded_modules(self, more_than):
        """Of a program that ran made_N from gone_N.py for many N, and then `last`."""
        rows = self.report()["rows"]
        made = [row for row in rows if row["function"].startswith("made_")]
        assert len(made) > more_than
        assert all(row["file"] == f"gone_{row['function'][5:]}.py" for row in made)
        assert "last" in {row["function"] for row in rows}

    def assert_matches(self, truth, measured=None):
        measured = self.seconds() if measured is None else measured
        assert {name: measured.get(name, 0) for name in truth} == pytest.approx(truth, abs=self.slack())


class Lab:
    """Whatever it starts is killed, with its process group, when the test ends."""

    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "out.tprof"
        self.environment = os.environ | {
            "PYTHONPATH": f"{ROOT}/tests/programs",
            "PATH": f"{SCRIPTS}:{os.environ['PATH']}",
        }
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
            self.environment.pop(name, None)
        self._started = []

    def use_checkout(self):
        """Lets any interpreter import truthprof's labels, which need only the standard library."""
        self.environment["PYTHONPATH"] += f":{ROOT}/src"

    def write(self, source, name="app.py"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"))
        return path

    def start(self, *command, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        defaults = {"cwd": self.folder, "env": self.environment, "errors": "replace", "start_new_session": True}
        self._started.append(subprocess.Popen(list(map(str, command)), **pipes | defaults | options))
        return self._started[-1]

    def start_until_ready(self, *command, **options):
        process = self.start(*command, **options)
        assert process.stdout.readline() == "ready\n", process.communicate(timeout=PATIENCE)
        return process

    def target(self, source, python=sys.executable):
        """A program that runs on, once it has called `work.ready`."""
        return self.start_until_ready(python, self.write(source))

    def call(self, *command, input="", **options):
        return finish(self.start(*command, **options), input)

    def truthprof(self, *arguments, **options):
        return self.call(TRUTHPROF, *arguments, **options)

    def run_command(self, source, *options, python=sys.executable):
        return [TRUTHPROF, "run", "-o", self.out, *options, "--", python, self.write(source)]

    def profile(self, source, *options, python=sys.executable, prefix=()):
        return self.recorded(self.call(*prefix, *self.run_command(source, *options, python=python)))

    def attach(self, pid, *options, seconds=0.5):
        return self.recorded(self.truthprof("attach", pid, "-o", self.out, "--duration", seconds, *options))

    def recorded(self, done):
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return Recording(self.out, done)

    def close(self):
        for process in self._started:
            with contextlib.suppress(ProcessLookupError), process:
                os.killpg(process.pid, signal.SIGKILL)


def finish(process, input="", patience=PATIENCE):
    stdout, stderr = process.communicate(input, timeout=patience)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
