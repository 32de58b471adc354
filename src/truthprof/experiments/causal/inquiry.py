"""A causal profile from start to end: waits for progress, chooses the candidates, and has them studied."""

import contextlib
import math
import time
from collections.abc import Callable

from truthprof.experiments.causal.candidates import Survey
from truthprof.experiments.causal.launch import Launch
from truthprof.experiments.causal.live import LiveExperiments
from truthprof.experiments.causal.repeats import RepeatedRuns
from truthprof.experiments.causal.request import Request
from truthprof.experiments.causal.results import Results, results_of
from truthprof.experiments.causal.stage import WHOLE_RUN, Point, Reading, Stage
from truthprof.experiments.causal.study import FEWEST_ROUNDS, Experimenter, Miss, Observation, Study, Subject
from truthprof.formats.loading import load
from truthprof.model.transforms import clip_time
from truthprof.probe.causal.board import Setting

#: Seconds after which only what has no interval yet goes on, unless the user gives a duration.
USUAL_SECONDS = 50
_MOST_CANDIDATES, _MOST_REPEATED = 8, 5
#: The profile covers so many seconds and events of progress; fewer seconds if it need not find the candidates.
_PROFILE_FOR, _DESCRIBE_FOR, _PROFILE_EVENTS = 1.5, 0.8, 4
_LOOK_EVERY, _WORRY_AFTER = 0.02, 10
_HOW_TO_MARK = "Call truthprof.progress() for each unit of work, or name one with --progress FUNCTION|FILE:LINE"

#: Given a task, its next step, and the share of it that is done.
Show = Callable[[str, str, float], None]


class Inquiry:
    def __init__(self, request: Request, stage: Stage, launch: Launch) -> None:
        self._request, self._stage, self._launch = request, stage, launch
        self._study, self._has_progress = Study([], WHOLE_RUN), False
        self._notes: list[str] = []
        self._began = launch.began
        self._deadline = launch.began + (request.duration or math.inf)

    @property
    def is_thin(self) -> bool:
        return any(len(subject.rounds) < FEWEST_ROUNDS for subject in self._study.subjects)

    def study_live(self, show: Show, warn: Callable[[str], None]) -> None:
        first, point = self._await_progress(show, warn)
        last, profile = self._stage.read(), load(self._launch.finish_profile(), salvage=True)
        since = first.time - self._launch.began if first and point else 0
        survey = Survey(clip_time(profile, since, math.inf) if 0 < since < profile.elapsed else profile)
        self._study = Study(self._subjects(survey), point or WHOLE_RUN)
        self._has_progress = point is not None
        if first and point:
            number = self._stage.points().index(point)
            period = (last.time - first.time) / max(last.of(number).events - first.of(number).events, 1)
            self._run(LiveExperiments(self._stage, point, max(period, 1e-6), self._launch.ended, self._deadline), show)

    def study_repeats(self, show: Show) -> None:
        subjects = [Subject(subject.candidate, subject.asked_for) for subject in self._study.subjects]
        self._study = Study(subjects if self._request.targets else subjects[:_MOST_REPEATED], WHOLE_RUN)
        self._has_progress = True
        runs = RepeatedRuns(self._stage, self._request.command, self._deadline)

        def experiment(setting: Setting, rounds: int) -> Observation | Miss:
            outcome = runs(setting, rounds)
            self._study.overhead = runs.overhead
            return outcome

        with contextlib.suppress(KeyboardInterrupt):
            self._run(experiment, show)

    def results(self) -> Results:
        notes, request = list(self._notes), self._request
        for library in self._stage.schedulers():
            notes.append(f"The tasks of {library} cannot be held back. If it runs any, these predictions are unsound.")
        if not self._has_progress and self._stage.processes():
            cause = f"--progress {request.progress} was never reached" if request.progress else "No progress was seen"
            repeat = (
                "" if request.may_repeat else ". If the program can safely be run many times, --repeat times whole runs"
            )
            notes.append(f"{cause}, so nothing can be predicted. {_HOW_TO_MARK}{repeat}.")
        elif self._has_progress and self.is_thin:
            advice = "Give it more work" + ("" if request.may_repeat else ", or allow --repeat")
            advice = "Allow a longer --duration" if time.monotonic() > self._deadline else advice
            notes.append(f"The data is too thin: the run ended before {FEWEST_ROUNDS} rounds of experiments. {advice}.")
        return results_of(request.title, self._study, self._has_progress, time.monotonic() - self._began, notes)

    def _run(self, experiment: Experimenter, show: Show) -> None:
        span = self._request.duration or USUAL_SECONDS

        def announce(subject: Subject) -> None:
            step = f"round {len(subject.rounds) + 1} of {subject.candidate.place.function}"
            show("experiments", step, min((time.monotonic() - self._began) / span, 1))

        try:
            self._study.run(experiment, lambda: time.monotonic() > self._began + span, announce)
        finally:
            self._stage.end()

    def _await_progress(self, show: Show, warn: Callable[[str], None]) -> tuple[Reading | None, Point | None]:
        """The reading at the first progress, since what comes before it is start-up, and the point to go by."""
        first, point, warned = None, None, self._request.may_repeat
        seconds = _DESCRIBE_FOR if self._request.targets else _PROFILE_FOR
        show("profiling", "waiting for progress", 0)
        while True:
            ended, last = self._launch.ended.wait(_LOOK_EVERY), self._stage.read()
            if point := self._main_point(last):
                first = first or last
                events = last.of(self._stage.points().index(point)).events
                # A target may be in a module that is imported late.
                loaded = last.time - first.time > _WORRY_AFTER or all(map(self._stage.places, self._request.targets))
                if last.time - first.time > seconds and events >= _PROFILE_EVENTS and loaded:
                    break
            elif last.time - self._began > _WORRY_AFTER and not warned:
                warned = True
                warn(f"no progress in {_WORRY_AFTER} s, so no experiment has begun. {_HOW_TO_MARK}.")
            if ended or last.time > self._deadline:
                break
        return first, point

    def _main_point(self, reading: Reading) -> Point | None:
        """The one that was asked for, or else the program's own busiest, or else its requests."""
        wanted = self._request.progress
        counts = {
            p: c.events for p, c in zip(self._stage.points(), reading.counts, strict=False) if wanted in (None, p.name)
        }
        return max(counts, key=lambda point: (point.kind != "requests", counts[point]), default=None)

    def _subjects(self, survey: Survey) -> list[Subject]:
        if not self._stage.processes():
            self._notes.append("The probe started in no process. It needs CPython 3.11 or later, without -E, -I or -S.")
            return []
        if not self._request.targets:
            if not (candidates := survey.hottest(_MOST_CANDIDATES)):
                self._notes.append("The profile shows no time in your own source files. Choose code with --target.")
            return [Subject(candidate, asked_for=False) for candidate in candidates]
        places = {name: self._stage.places(name) for name in self._request.targets}
        self._notes += [
            f"--target {name} is not in the files that the program loaded. A library's function needs its module."
            for name, found in places.items()
            if not found
        ]
        unique = dict.fromkeys(place for found in places.values() for place in found)
        return [Subject(survey.describe(place), asked_for=True) for place in unique]
