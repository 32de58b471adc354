"""Counts the calls at each size once, and times each size often enough to know its noise."""

import json
import random
import shlex
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from truthprof.errors import TruthprofError
from truthprof.experiments.compare.contender import Contender
from truthprof.experiments.scale.measures import Measures, times_in
from truthprof.formats.loading import load
from truthprof.model.counts import counts
from truthprof.model.profile import Profile

PLACEHOLDER = "{n}"
#: Sampling slows a program a little, which cancels only at equal rates. So none but long runs get a lower one.
_SAMPLES_WANTED, _LEAST_RATE, _MOST_RATE = 25_000, 200, 5000
_USUAL_RUNS, _MOST_RUNS, _SECONDS_WANTED, _LONG = 3, 12, 1.0, 20.0


class Series:
    """What has been measured stays at hand if a run is interrupted."""

    def __init__(self, command: Sequence[str], sizes: Sequence[int], runs: int | None, patience: float) -> None:
        self._command, self._sizes, self._runs, self._patience = command, sizes, runs, patience
        self.measures: list[Measures] = []
        self.notes: dict[str, None] = {}

    def measure(self, show: Callable[[str, str, float], None]) -> None:
        """Small sizes go first, so that a mistake shows soon. Repeats are shuffled, so that a drift favours none."""
        for done, size in enumerate(self._sizes):
            show("measuring", f"n = {size:,}", done / len(self._sizes))
            counted = self._record(size, calls=True, callers=True, rate=1)
            if not (found := counts(counted)):
                raise TruthprofError(next(iter(self.notes), "the command started no Python process"))
            measures = Measures(size, {count.frame.function_key: count for count in found}, [], [])
            self._time(measures, counted.elapsed)
            self.measures.append(measures)
        repeats = [measures for measures in self.measures for _ in range(self._runs_for(measures.elapsed[0]) - 1)]
        for done, measures in enumerate(random.sample(repeats, len(repeats))):
            show("repeating", f"n = {measures.size:,}", done / len(repeats))
            self._time(measures, measures.elapsed[0])

    def _runs_for(self, seconds: float) -> int:
        usual = 1 if seconds > _LONG else _USUAL_RUNS
        return self._runs or min(max(round(_SECONDS_WANTED / max(seconds, 0.001)), usual), _MOST_RUNS)

    def _time(self, measures: Measures, expected: float) -> None:
        rate = min(max(_SAMPLES_WANTED / max(expected, 0.001), _LEAST_RATE), _MOST_RATE)
        profile = self._record(measures.size, rate=rate)
        measures.runs.append(times_in(profile, 1 / rate))
        measures.elapsed.append(profile.elapsed)

    def _record(self, size: int, **options: object) -> Profile:
        with tempfile.TemporaryDirectory(prefix="truthprof-") as folder:
            recording = Path(folder, "run.tprof")
            recorder = [sys.executable, "-P", "-m", f"{__package__}.recorder", str(recording), json.dumps(options)]
            command = shlex.join([*recorder, *(word.replace(PLACEHOLDER, str(size)) for word in self._command)])
            Contender("the run", f"n = {size:,}", command, self._patience).run()
            profile = load(recording)
        self.notes |= dict.fromkeys(profile.provenance.notes)
        return profile
