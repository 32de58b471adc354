"""Experiments on a program while it runs, each lasting for some units of its progress."""

import threading
import time

from truthprof.experiments.causal.stage import Point, Reading, Stage
from truthprof.experiments.causal.study import Miss, Observation, is_too_brief, observation, slowness
from truthprof.probe.causal.board import Setting

_LOOK_EVERY = 0.008
#: What a first round's experiments last at least, after the events and seconds in which the program adapts.
_EVENTS, _SECONDS, _SLOW_EVENTS = 8, 0.1, 3
_FIRST_EVENTS, _FIRST_SECONDS = 3, 0.03
_GROWTH, _MOST_GROWTH = 0.4, 3
#: How many times as long as usual an experiment may take, and at least how many seconds.
_PATIENCE, _LEAST_PATIENCE = 8, 1.0
#: How long queues may take to drain or fill, and the change in their length, for each event, that counts as that.
_SETTLING, _DRIFT = 4.0, 0.1


class LiveExperiments:
    def __init__(self, stage: Stage, point: Point, period: float, ended: threading.Event, deadline: float) -> None:
        """`period` is the usual real time between two events."""
        self._stage, self._period, self._ended, self._deadline = stage, period, ended, deadline
        self._point, self._number = point, stage.points().index(point)
        self._settling = _SETTLING

    def __call__(self, setting: Setting, rounds: int) -> Observation | Miss:
        """Early rounds are short, so that a short run has something to show."""
        growth = min(1 + _GROWTH * rounds, _MOST_GROWTH)
        events = growth * min(max(1 / self._period, _SLOW_EVENTS), _EVENTS)
        self._stage.begin(setting)
        first = self._wait(setting, self._stage.read(), _FIRST_EVENTS, _FIRST_SECONDS)
        while True:
            if isinstance(first, Miss):
                return first
            if isinstance(last := self._wait(setting, first, events, growth * _SECONDS), Miss):
                return last
            seen = self._observe(first, last)
            if seen.steady or last.time > self._stage.began + self._settling:
                break
            first = last
        if not setting.speedup:
            self._period = seen.real / seen.events
            self._settling *= seen.steady  # Its queues change anyway.
        return Miss.SPOILT if self._stage.lapsed else seen

    def _wait(self, setting: Setting, first: Reading, events: float, seconds: float) -> Reading | Miss:
        patience = slowness(setting) * max(_PATIENCE * max(events * self._period, seconds), _LEAST_PATIENCE)
        while not self._ended.wait(_LOOK_EVERY) and time.monotonic() < self._deadline:
            last = self._stage.read()
            if is_too_brief(setting, first, last):
                return Miss.TOO_BRIEF
            if last.time - first.time >= seconds and self._events(first, last) >= events:
                return last
            if last.time - first.time > patience:
                self._period *= 1 if setting.speedup == 1 else 2
                return Miss.STALLED
        return Miss.OVER

    def _events(self, first: Reading, last: Reading) -> float:
        return last.of(self._number).events - first.of(self._number).events

    def _observe(self, first: Reading, last: Reading) -> Observation:
        times = {}
        for number, point in enumerate(self._stage.points()):
            before, after = first.of(number), last.of(number)
            # A rate is measured from an event of this same experiment, which only the main point is sure to have.
            if after.events > before.events and (point.is_latency or before.reached > self._stage.began):
                times[point] = (after.virtual - before.virtual) / (after.events - before.events)
        events = self._events(first, last)
        steady = abs(last.backlog - first.backlog) < max(2, _DRIFT * events)
        seen = observation(first, last, times, events)._replace(steady=steady)
        # Threads report their CPU time as they make progress, so it is set against the time between the same events.
        return seen if self._point.is_latency else seen._replace(virtual=events * times[self._point])
