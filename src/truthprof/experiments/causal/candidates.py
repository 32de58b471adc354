"""Finds in a wall profile the code that is worth experiments, and what the probe cannot see of its time."""

import linecache
import math
import os
import re
from collections import Counter, defaultdict
from enum import IntEnum
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Floats, sum_by
from truthprof.model.idleness import idle_rows
from truthprof.model.origin import Origin, import_path, origin_of
from truthprof.model.profile import Frame, Profile
from truthprof.model.vocabulary import TASK_WALL, Cause, State
from truthprof.probe.causal.board import Setting
from truthprof.probe.places import Place, is_own, places_in

_SMALLEST_SHARE, _NEARLY_ALL = 0.02, 0.9
_MEETING_PLACES = re.compile(
    r"(threading|queue|selectors|asyncio/(locks|queues|taskgroups))\.py|multiprocessing/|concurrent/"
)

_TIMED_WAIT = re.compile(r"\.wait\([^)]")


class _Use(IntEnum):
    PYTHON = 0
    NATIVE = 1
    #: Waiting for the GIL or a CPU.
    STARVED = 2
    IO = 3
    #: A sleep or an await, which the probe sees for itself.
    TIMED = 4
    #: Waiting for another thread, which cannot be sped up, or else for a timeout, which can.
    MEETING = 5


_ON_CPU, _OWN_TIME = [_Use.PYTHON, _Use.NATIVE], [_Use.PYTHON, _Use.NATIVE, _Use.IO, _Use.TIMED]


class Candidate(NamedTuple):
    place: Place
    source: str
    #: Its part of the time of all threads and tasks, without their waits for each other, the GIL or a CPU.
    share: float
    #: How many seconds of such time there are in a second, and at least one.
    concurrency: float
    #: With no speed-up yet.
    setting: Setting
    #: In case it is too brief to time: its share of the CPU time of its threads, and the relative margin of that.
    spread: float
    spread_margin: float


class Survey:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._elapsed = profile, max(profile.elapsed, 1e-3)
        samples, stacks = profile.samples, profile.stacks
        self._places, self._real = cache(places_in), cache(os.path.realpath)
        self._use, self._weights = self._uses(), profile.weights("wall")
        if TASK_WALL in profile.units:
            self._weights = np.where(samples.cause == Cause.AWAIT, profile.weights(TASK_WALL), self._weights)
        # A thread that is parked in a system call says nothing about the waits of the others.
        self._parked = idle_rows(profile) & (self._use == _Use.IO)
        self._paths = {
            stack: [profile.frames[frame] for frame in stacks.path(stack)]
            for stack in np.unique(samples.stack[self._weights > 0]).tolist()
        }

    def hottest(self, most: int) -> list[Candidate]:
        """The user's innermost lines and, where several call one function, those that do. Timed waits come last."""
        found = self._ranked(np.isin(self._use, _OWN_TIME))
        found += [place for place in self._ranked(self._use == _Use.MEETING) if _TIMED_WAIT.search(_source(place))]
        return [self.describe(place) for place in list(dict.fromkeys(found))[:most]]

    def describe(self, place: Place) -> Candidate:
        samples = self._profile.samples
        within = [stack for stack, path in self._paths.items() if any(self._holds(place, frame) for frame in path)]
        rows = np.isin(samples.stack, within)
        inside, outside = self._by_use(rows), self._by_use(~rows & ~self._parked)
        setting = Setting(
            place,
            exclusive=bool(inside[_Use.PYTHON] >= inside[_Use.NATIVE] + inside[_Use.IO]),
            blocked=_part(inside[_Use.IO], inside[_Use.STARVED]),
            blocked_elsewhere=_part(outside[_Use.IO], outside[_Use.STARVED]),
            gil_elsewhere=_part(outside[_Use.PYTHON], outside[_Use.NATIVE]),
        )
        running = np.isin(self._use, _ON_CPU) & (self._weights > 0)
        beside = running & ~rows & np.isin(samples.thread, samples.thread[rows & running])
        spread = _part(inside[_ON_CPU].sum(), self._weights[beside].sum())
        margin = 2 * math.sqrt((1 - spread) / max(samples.observations[rows & running].sum(), 1))
        whole = max(self._by_use(~self._parked)[_OWN_TIME].sum(), self._elapsed)
        share = float(inside[_OWN_TIME].sum() / whole)
        return Candidate(place, _source(place), share, float(whole / self._elapsed), setting, spread, margin)

    def _uses(self) -> np.ndarray:
        profile, samples = self._profile, self._profile.samples
        awaiting = samples.cause == Cause.AWAIT
        meets = [
            origin_of(f.file) is Origin.RUNTIME and _MEETING_PLACES.match(import_path(f.file)) for f in profile.frames
        ]
        at_meeting = np.append(np.array(list(map(bool, meets)), bool)[profile.stacks.frame], False)[samples.stack]
        owns = [origin_of(frame.file) is Origin.OWN for frame in profile.frames]
        # What the user's own code awaits directly is a future, as that of `gather`.
        at_meeting |= np.append(np.array(owns, bool)[profile.stacks.frame], False)[samples.stack] & awaiting
        running = (samples.state == State.RUNNING) & ~awaiting
        rules = [
            (running & (samples.cause == Cause.NATIVE), _Use.NATIVE),
            (running, _Use.PYTHON),
            ((samples.state == State.QUEUED) | (samples.cause == Cause.GIL), _Use.STARVED),
            (at_meeting | np.isin(samples.cause, [Cause.IDLE, Cause.LOCK]), _Use.MEETING),
            (np.isin(samples.cause, [Cause.SLEEP, Cause.AWAIT]), _Use.TIMED),
        ]
        return np.select([rows for rows, _ in rules], [use for _, use in rules], _Use.IO)

    def _by_use(self, rows: np.ndarray) -> Floats:
        return sum_by(self._use, self._weights * rows, len(_Use))

    def _ranked(self, rows: np.ndarray) -> list[Place]:
        by_stack = self._profile.by_stack(self._weights * rows)
        inclusive: dict[Place, float] = defaultdict(float)
        innermost: dict[Place, float] = defaultdict(float)
        calls: dict[tuple[str, str], Counter[Place]] = defaultdict(Counter)
        for stack, path in self._paths.items():
            # The line that runs an event loop stands for all of its tasks.
            loop = max(
                (depth for depth, frame in enumerate(path) if frame.function.endswith(".run_forever")), default=0
            )
            places = list(dict.fromkeys(filter(None, map(self._place_of, path[loop:]))))
            for place in places:
                inclusive[place] += by_stack[stack]
                innermost[place] += by_stack[stack] * (place == places[-1])
            for caller, callee in pairwise(places):
                if (caller.file, caller.function) != (callee.file, callee.function):
                    calls[callee.file, callee.function][caller] += by_stack[stack]
        least = _SMALLEST_SHARE * self._elapsed
        chosen = {place for place, weight in innermost.items() if weight >= least}
        for callers in calls.values():
            chosen |= {place for place, weight in callers.items() if least <= weight < _NEARLY_ALL * callers.total()}
        return sorted(chosen, key=lambda place: -inclusive[place])

    def _place_of(self, frame: Frame) -> Place | None:
        """The innermost of those that the probe has made ready."""
        if origin_of(frame.file, frame.source) is not Origin.OWN or not is_own(file := self._real(frame.file)):
            return None
        return next((p for p in self._places(file)[::-1] if p.ready and p.holds(frame.function, frame.line)), None)

    def _holds(self, place: Place, frame: Frame) -> bool:
        return place.holds(frame.function, frame.line) and self._real(frame.file) == place.file


def _source(place: Place) -> str:
    return linecache.getline(place.file, place.line).strip()


def _part(some: float, rest: float) -> float:
    return float(some / (some + rest)) if some else 0.0
