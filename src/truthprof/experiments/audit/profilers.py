"""The profilers that can be audited: how to find each, how to run it, and what it does not claim to measure."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from truthprof import probe
from truthprof.errors import TruthprofError
from truthprof.experiments.audit.cases import Need
from truthprof.experiments.trial import Conditions, Trial, run_trial
from truthprof.formats.loading import load
from truthprof.model.profile import Profile
from truthprof.model.transforms import with_unit

_FIELD = re.compile(r"\{(out|python|script|files|tool)\}")
_VERSION = re.compile(r"\d+\.\d+[\w.]*")
_PATIENCE = 20


class Failure(Exception):
    """The profiler crashed, hung, or left nothing that can be read."""

    def __init__(self, message: str, hung: bool = False) -> None:
        super().__init__(message)
        self.hung = hung


class Profiler(NamedTuple):
    name: str
    #: A shell command. `{files}` are the source files of interest, for a tool that must be told.
    template: str
    #: A module that the program's Python must have, or else a program.
    module: str = ""
    program: str = ""
    #: What it does not claim to measure. None if that has to be told from its output.
    lacks: frozenset[Need] | None = frozenset()
    #: For an output that holds only counts.
    seconds_per_count: float = 0
    #: These are filled in once it has been found.
    python: str = ""
    tool: str = ""
    version: str = ""

    def is_known_to_lack(self, need: Need) -> bool:
        """No peer's output says why a thread waits."""
        return self.lacks is not None and (need in self.lacks or (need is Need.CAUSES and self.name != "truthprof"))

    def run(self, script: Sequence[str], files: Sequence[str], folder: Path, conditions: Conditions) -> Trial:
        """Its output goes to `folder`, which `collect` then reads."""
        folder.mkdir()
        fields = {"out": [str(folder / "profile.out")], "python": [self.python], "tool": [self.tool]}
        fields |= {"script": list(script), "files": [",".join(files)]}
        trial = run_trial(_FIELD.sub(lambda field: shlex.join(fields[field[1]]), self.template), conditions)
        if trial.status is None:
            raise Failure(f"hung: it was stopped after {conditions.patience:.0f} s", hung=True)
        return trial

    def collect(self, folder: Path, trial: Trial) -> list[Profile]:
        """Some tools write a file for each process. A custom command's other files are its own business."""
        files = [folder / "profile.out"] if self.lacks is None else sorted(folder.glob("profile*"))
        if not any(file.exists() for file in files):
            raise crash(trial, "wrote no profile")
        profiles, problem = [], ""
        for file in files:
            try:
                profiles.append(load(file))
            except TruthprofError as error:
                problem = str(error).replace(str(file), "its output")
        if not profiles:
            raise Failure(f"left nothing usable: {problem}")
        return (
            [with_unit(p, self.seconds_per_count, "seconds") for p in profiles] if self.seconds_per_count else profiles
        )


def crash(trial: Trial, what: str) -> Failure:
    status = f"crashed with status {trial.status}, and " if trial.status else ""
    return Failure(f"{status}{what}{f': {trial.last_words[-200:]}' if trial.last_words else ''}")


_CPYTHON = "{python} -m profiling.sampling run %s--all-threads --subprocesses --collapsed -o {out} {script}"
_ONE_THREAD = frozenset({Need.THREADS, Need.PROCESSES})
_LINE_TIMINGS = shlex.quote(str(Path(probe.__file__).parent / "adapters/line_timings.py"))
# Each runs at its default rate. Unless its name says so, switches only widen it to all threads and processes.
KNOWN = [
    Profiler("truthprof", f"{shlex.quote(sys.executable)} -P -m truthprof run -o {{out}} -- {{python}} {{script}}"),
    Profiler(
        "py-spy", "{tool} record --idle --subprocesses -f speedscope -o {out} -- {python} {script}", program="py-spy"
    ),
    Profiler("austin", "{tool} --children -o {out} {python} {script}", program="austin"),
    Profiler("cpython", _CPYTHON % "", module="profiling.sampling", seconds_per_count=0.001),
    Profiler("cpython-blocking", _CPYTHON % "--blocking ", module="profiling.sampling", seconds_per_count=0.001),
    Profiler("scalene-cpu", "{python} -m scalene run --cpu-only -o {out}.json --- {script}", module="scalene"),
    Profiler("scalene", "{python} -m scalene run -o {out}.json --- {script}", module="scalene"),
    Profiler(
        "pyinstrument",
        "{python} -m pyinstrument -r json -o {out} {script}",
        module="pyinstrument",
        lacks=_ONE_THREAD | {Need.LINES},
    ),
    Profiler("cProfile", "{python} -m cProfile -o {out} {script}", module="cProfile", lacks=_ONE_THREAD | {Need.LINES}),
    Profiler(
        "yappi",
        "{python} -m yappi -o {out} {script}",
        module="yappi",
        lacks=frozenset({Need.WAITING, Need.PROCESSES, Need.LINES}),
    ),
    Profiler(
        "line_profiler",
        f"{{python}} -m kernprof -l -p {{files}} -o {{out}} {{script}}; {{python}} {_LINE_TIMINGS} {{out}}",
        module="line_profiler",
        lacks=_ONE_THREAD,
    ),
]

_ASK_VERSION = """
import importlib.metadata as metadata, importlib.util, sys
name = sys.argv[1]
if importlib.util.find_spec(name):
    print(sys.version.split()[0] if name.split(".")[0] in sys.stdlib_module_names else metadata.version(name))
"""


def named(name: str) -> Profiler:
    for profiler in KNOWN:
        if profiler.name.lower().replace("_", "-") == name.lower().replace("_", "-"):
            return profiler
    raise TruthprofError(f"there is no profiler called {name}; choose from {', '.join(p.name for p in KNOWN)}", 2)


def custom(template: str, python: str) -> Profiler:
    for field in ("{out}", "{script}"):
        if field not in template:
            raise TruthprofError(f"--command needs {field}, as in 'mytool -o {{out}} -- {{python}} {{script}}'", 2)
    words = template.split()
    module = words[:2] == ["{python}", "-m"]
    return Profiler(words[2] if module else Path(words[0]).name.strip("'\""), template, lacks=None, python=python)


def find(profiler: Profiler, pythons: Sequence[str]) -> Profiler | None:
    """Ready to run under the first of the Pythons that has it, or None if it is not installed."""
    if profiler.module:
        for python in pythons:
            if version := _ask([python, "-c", _ASK_VERSION, profiler.module]):
                return profiler._replace(python=python, version=version)
        return None
    if not profiler.program:
        return profiler._replace(
            python=pythons[0], version=_ask([sys.executable, "-P", "-m", "truthprof", "--version"])
        )
    folders = [*os.get_exec_path(), *(str(Path(python).parent) for python in pythons)]
    if not (tool := shutil.which(profiler.program, path=os.pathsep.join(folders))):
        return None
    found = profiler._replace(python=pythons[0], tool=tool, version=_ask([tool, "--version"]))
    if profiler.name == "austin" and not found.version.startswith(("1.", "2.", "3.")):
        # From version 4 on it writes only its own binary format, which its companion package turns into text.
        convert = shlex.quote(str(Path(tool).with_name("mojo2austin")))
        return found._replace(template=f"{found.template}; {convert} {{out}} {{out}}.txt")
    return found


def _ask(command: list[str]) -> str:
    """The version number that a command prints, if any."""
    try:
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_PATIENCE).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return found[0] if (found := _VERSION.search(answer)) else ""
