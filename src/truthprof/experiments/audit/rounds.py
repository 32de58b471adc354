"""One round of a calibration program: a bare run, and then a run under the profiler."""

import json
import shlex
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.experiments.audit.cases import FOLDER, Case
from truthprof.experiments.audit.profilers import Profiler, crash
from truthprof.experiments.audit.reading import Reading, knows_causes, read_regions, time_metric
from truthprof.experiments.trial import Conditions, Trial, run_trial
from truthprof.model.arrays import Floats, divide
from truthprof.record.probing import python_path_with

#: The bare run needs only the clock, so it can be shorter.
_BARE_SHARE = 0.35
_PATIENCE, _SLOWEST = 12, 5


class Truth(NamedTuple):
    """By the program's own clock."""

    regions: list[str]
    calls: Floats
    #: By region and lane.
    seconds: Floats
    cpu: float

    @property
    def per_call(self) -> Floats:
        return divide(self.seconds.sum(axis=1), self.calls)


class Round(NamedTuple):
    bare: Truth
    truth: Truth
    reading: Reading
    in_seconds: bool
    cpu_only: bool
    has_stacks: bool
    estimated_paths: bool
    #: False too where there are none to find, as with no GIL.
    has_causes: bool
    #: The profiler's own seconds of CPU, bytes of memory and bytes of output.
    cpu: float
    memory: float
    disk: float
    #: How long the program was asked to run for, bare and profiled together.
    asked: float


def play(profiler: Profiler, case: Case, seconds: float) -> Round:
    with tempfile.TemporaryDirectory(prefix="truthprof-") as name:
        folder, patience = Path(name), _PATIENCE + _SLOWEST * seconds

        def conditions(run: str, length: float) -> Conditions:
            environment = {"TRUTH_OUT": str(folder / run), "TRUTH_SECONDS": str(length)}
            environment["PYTHONPATH"] = python_path_with(FOLDER)  # Not every profiler puts a script's folder there.
            return Conditions(environment | {"TMPDIR": name}, patience, case.one_cpu)

        script = str(case.script)
        alone = run_trial(shlex.join([profiler.python, script]), conditions("bare", seconds * _BARE_SHARE))
        if not (bare := _truth(folder / "bare")):
            raise TruthprofError(
                f"{profiler.python} cannot run {case.script.name}, which needs Python 3.11: {alone.last_words}"
            )
        trial = profiler.run([script], [script], folder / "out", conditions("profiled", seconds))
        if not (truth := _truth(folder / "profiled")):
            raise crash(trial, "did not run the program to its end")
        profiles = profiler.collect(folder / "out", trial)
        disk = sum(file.stat().st_size for file in (folder / "out").rglob("*") if file.is_file())
    readings = [read_regions(profile, case, truth.regions) for profile in profiles]
    first, metric = profiles[0], time_metric(profiles[0])
    return Round(
        bare,
        truth,
        Reading(*(np.sum(parts, axis=0) for parts in zip(*readings, strict=True))),
        in_seconds=first.units[metric] == "seconds",
        cpu_only=metric == "cpu" or first.provenance.capture == "perf script",
        has_stacks=any((profile.stacks.parent >= 0).any() for profile in profiles),
        estimated_paths=first.known.paths == "estimated",
        has_causes=knows_causes(first)
        and not (case.metric == "gil-blame" and any("t" in v for v in first.provenance.pythons)),
        cpu=max(_beyond(trial, truth) - _beyond(alone, bare), 0),
        memory=max(trial.memory - alone.memory, 0),
        disk=disk,
        asked=seconds * (1 + _BARE_SHARE),
    )


def _beyond(trial: Trial, truth: Truth) -> float:
    return trial.cpu - truth.cpu


def _truth(file: Path) -> Truth | None:
    try:
        facts = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
    table = np.array(list(facts["spent"].values()))
    return Truth(list(facts["spent"]), table[:, 0], table[:, 1:], facts["cpu"])
