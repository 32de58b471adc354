"""Experiments that each last for a whole run of the program."""

import shlex
import statistics
import threading
import time
from collections.abc import Mapping, Sequence

from truthprof.errors import TruthprofError
from truthprof.experiments.causal.stage import WHOLE_RUN, Reading, Stage
from truthprof.experiments.causal.study import Miss, Observation, is_too_brief, observation, slowness
from truthprof.experiments.trial import Conditions, run_trial
from truthprof.probe.causal.board import Setting
from truthprof.probe.places import Wishes
from truthprof.record.probing import probe_environment

_LOOK_EVERY, _PATIENCE, _LEAST_PATIENCE = 0.05, 6, 2.0


class RepeatedRuns:
    def __init__(self, stage: Stage, command: Sequence[str], deadline: float) -> None:
        self._stage, self._command, self._deadline = stage, shlex.join(command), deadline
        #: Seconds of the runs without the probe, and of those with it and no speed-up.
        self._plain: list[float] = []
        self._probed: list[float] = []

    @property
    def overhead(self) -> float:
        """What it costs to start the probe, which would else dilute every gain."""
        return max(statistics.median(self._probed) - statistics.median(self._plain), 0) if self._probed else 0

    def __call__(self, setting: Setting, rounds: int) -> Observation | Miss:
        if time.monotonic() > self._deadline:
            return Miss.OVER
        if len(self._plain) <= rounds:
            self._stage.end()
            self._plain.append(self._run({}))
        environment = probe_environment(self._stage.plans(Wishes(place=setting.place)))
        self._stage.begin(setting)
        first, ended, misses = self._stage.read(), threading.Event(), list[Miss]()
        watcher = threading.Thread(target=self._watch, args=(setting, first, ended, misses))
        watcher.start()
        try:
            seconds = self._run(environment)
        finally:
            ended.set()
            watcher.join()
        last = self._stage.read()._replace(time=first.time + seconds)
        if misses or self._stage.lapsed:
            return misses[0] if misses else Miss.SPOILT
        self._probed += [] if setting.speedup else [seconds]
        return observation(first, last, {WHOLE_RUN: seconds - last.delay}, 1)

    def _watch(self, setting: Setting, first: Reading, ended: threading.Event, misses: list[Miss]) -> None:
        """A run whose experiment is called off still goes on to its end."""
        patience, earlier = slowness(setting) * max(_PATIENCE * max(self._plain), _LEAST_PATIENCE), first
        while not misses and not ended.wait(_LOOK_EVERY):
            last = self._stage.read()
            if is_too_brief(setting, earlier, last):
                misses.append(Miss.TOO_BRIEF)
            elif last.time - first.time > patience:
                misses.append(Miss.STALLED)
            earlier = last
        self._stage.end()

    def _run(self, environment: Mapping[str, str]) -> float:
        trial = run_trial(self._command, Conditions(environment))
        if trial.status:
            raise TruthprofError(f"a repeat of the program ended with status {trial.status}: {trial.last_words}")
        return trial.seconds
