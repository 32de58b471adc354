"""Finds where the time moved, from profiled runs that have no part in the timings."""

import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from truthprof.errors import TruthprofError
from truthprof.experiments.compare.contender import Contender, hash_seed
from truthprof.experiments.compare.race import random_order
from truthprof.experiments.compare.stopwatch import SHELL
from truthprof.formats.loading import load
from truthprof.model.comparison import Comparison, Grain, compare
from truthprof.model.profile import Profile
from truthprof.probe.strays import is_projects_own

#: Fewer rounds tell little of the noise. Beyond them, it goes on for this part of the time limit.
_USUAL_ROUNDS, _MOST_ROUNDS, _SHARE = 3, 10, 0.1
_TIME_TO_START_A_RECORDER = 30


class NoProfile(Exception):
    """The timings stand all the same."""


def locate_change(
    contenders: Sequence[Contender], grain: Grain, time_limit: float, show: Callable[[float], None]
) -> Comparison:
    began, sides = time.monotonic(), (list[Profile](), list[Profile]())
    show(0)
    for done in range(1, _MOST_ROUNDS + 1):
        seed = hash_seed()
        for side in random_order():
            sides[side].append(_record(contenders[side], seed))
        spent = (time.monotonic() - began) / time_limit
        show(progress := min(done / _USUAL_ROUNDS, max(spent / _SHARE, done / _MOST_ROUNDS), 1))
        if progress == 1 or spent * (done + 1) / done > 1:
            break
    return compare(*sides, None, grain)


def _record(contender: Contender, seed: dict[str, str]) -> Profile:
    with tempfile.TemporaryDirectory(prefix="truthprof-") as folder:
        recording, variables = Path(folder, "run.tprof"), dict(contender.environment)
        # A module of a checkout must not hide one of the recorder's.
        path = [f"PYTHONPATH={variables.pop('PYTHONPATH')}"] if "PYTHONPATH" in variables else []
        variables |= {"PYTHONPATH": os.environ["PYTHONPATH"]} if "PYTHONPATH" in os.environ else {}
        command = ["env", *path, SHELL, "-c", contender.command]
        recorder = [sys.executable, "-P", "-m", "truthprof", "run", "-o", str(recording), "--", *command]
        patience = contender.patience + _TIME_TO_START_A_RECORDER
        profiled = contender._replace(command=shlex.join(recorder), environment=variables, patience=patience)
        run = profiled.attempt(**seed)
        if not recording.exists():
            cause = run.last_words.removeprefix("truthprof: ").replace("env started", "it started")
            raise NoProfile(f"{contender.name} has no profile: {cause}.")
        profiled.checked(run._replace(last_words=""), "was being profiled, and ")  # They would be the report's.
        profile = load(recording)
    if not len(profile.samples):
        raise NoProfile(f"{contender.name} has no profile: it ended before the first sample.")
    return _as_in_the_working_tree(profile, contender)


def _as_in_the_working_tree(profile: Profile, contender: Contender) -> Profile:
    """The checkouts will be gone by the time that the user reads the names."""
    if not (contender.checkout and contender.working_tree):
        return profile
    for file in {frame.file for frame in profile.frames}:
        if is_projects_own(Path(file), contender.working_tree):
            raise TruthprofError(f"{contender.title} runs {file} from the working tree, so its timings are not its own")
    theirs, ours = f"{contender.checkout}/", f"{contender.working_tree}/"
    return replace(profile, frames=tuple(f._replace(file=f.file.replace(theirs, ours, 1)) for f in profile.frames))
