"""Checks the heap sampler's intervals on programs whose allocations are known."""

import json
import shlex
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.experiments.audit.cases import FOLDER
from truthprof.experiments.trial import Conditions, run_trial
from truthprof.formats.loading import load
from truthprof.model.statistics import Estimate, Z
from truthprof.model.tally import Tally

PROGRAMS = sorted((FOLDER / "heap").glob("[a-z]*.py"))
LEAST_COVERAGE, MOST_WIDTH = 0.9, 1.5
FIXED_MEAN = 1 << 18
_PATIENCE = 60


class Judged(NamedTuple):
    estimate: Estimate
    truth: float
    #: That of a 95% interval, by theory. It is not known where the mean adapts.
    width: float | None


class Coverage(NamedTuple):
    case: str
    metric: str
    estimates: int
    covered: int
    #: The mean error, as a share of the truth; and the intervals' width over the theoretical one.
    bias: float
    width: float


class HeapAudit(NamedTuple):
    rows: list[Coverage]

    @property
    def trusted(self) -> bool:
        """Unless too few intervals cover the truth for chance to explain it, or they are too wide."""
        spread = 3 * (LEAST_COVERAGE * (1 - LEAST_COVERAGE)) ** 0.5
        return all(
            row.covered >= LEAST_COVERAGE * row.estimates - spread * row.estimates**0.5 and row.width <= MOST_WIDTH
            for row in self.rows
        )


def audit_heap(python: str, runs: int, announce: Callable[[str, float], None]) -> HeapAudit:
    """Each program runs `runs` times with a fixed mean, and as often with the default."""
    rows = []
    for done, program in enumerate(PROGRAMS):
        announce(program.stem, done / len(PROGRAMS))
        by_metric = defaultdict(list)
        for mean in [FIXED_MEAN, None] * runs:
            for metric, judged in _judge(python, program, mean):
                by_metric[metric].append(judged)
        rows += [_coverage(program.stem, metric, judged) for metric, judged in by_metric.items()]
    return HeapAudit(rows)


def _judge(python: str, program: Path, mean: int | None) -> Iterator[tuple[str, Judged]]:
    with tempfile.TemporaryDirectory(prefix="truthprof-") as folder:
        recording, truth = Path(folder, "heap.tprof"), Path(folder, "truth")
        heap = ["--heap-mean", str(mean)] if mean else ["--heap"]
        command = [sys.executable, "-Pm", "truthprof", "run", *heap, "-o", str(recording), "--", python, str(program)]
        trial = run_trial(shlex.join(command), Conditions({"TRUTH_OUT": str(truth)}, _PATIENCE))
        if trial.status != 0:
            raise TruthprofError(f"cannot audit the heap on {program.name}: {trial.last_words or 'it hung'}")
        profile, functions = load(recording), json.loads(truth.read_bytes())
    for metric in next(iter(functions.values())):
        found = {row.function: row.inclusive for row in Tally(profile, metric).rows("function")}
        for function, metrics in functions.items():
            # Nothing at all is no test of an interval, unless something is reported.
            if metrics[metric] or function in found:
                size, count = np.array(metrics[metric], float).reshape(-1, 2).T
                width = 2 * Z * float(count @ (size**2 / np.expm1(size / mean))) ** 0.5 if mean else None
                yield metric, Judged(found.get(function, Estimate(0, 0, 0)), float(size @ count), width)


def _coverage(case: str, metric: str, judged: list[Judged]) -> Coverage:
    covered = sum(each.estimate.low <= each.truth <= each.estimate.high for each in judged)
    bias = sum(each.estimate.value for each in judged) / sum(each.truth for each in judged) - 1
    widths = [(each.estimate.high - each.estimate.low) / each.width for each in judged if each.width]
    return Coverage(case, metric, len(judged), covered, bias, float(np.mean(widths)))
