"""Finds the chosen Python processes as they come and go."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.fleet.identity import cgroups_of, command_of, identify
from truthprof.record.kernel import OUR_NAME
from truthprof.record.messages import Watch
from truthprof.target.access import describe_failure
from truthprof.target.locate import find_runtime
from truthprof.target.procfs import GONE, Listing, ProcessStat, read_stat, seconds_since_boot

#: A process is looked at again after as long as it has been its present program, but within so many seconds. A search
#: of its memory is dearer than a look, and is repeated less often.
_LOOK_WITHIN, _SEARCH_WITHIN = 20, 3600
#: An exec makes a process unreadable for an instant.
_LASTING_REFUSAL = 0.5


class Selection(NamedTuple):
    """A process is chosen if any of these applies."""

    pids: Sequence[int] = ()
    cgroups: Sequence[PurePosixPath] = ()
    patterns: Sequence[re.Pattern[str]] = ()
    everything: bool = False


@dataclass(eq=False)
class Member:
    watch: Watch
    labels: Mapping[str, str]
    #: Whether a probe in it has called.
    probed: bool = False

    @property
    def pid(self) -> int:
        return self.watch.pid


@dataclass
class _Entry:
    stat: ProcessStat
    #: Whether its children are chosen for its sake.
    bequeaths: bool
    since: float
    look_at: float = 0.0
    search_at: float = 0.0


class Census:
    def __init__(self, selection: Selection, labels: Mapping[str, str], complain: Callable[[str], None]) -> None:
        self.members: dict[int, Member] = {}
        self._selection, self._labels, self._complain = selection, labels, complain
        self._entries: dict[int, _Entry] = {}
        self._listing = Listing()
        self._named: set[tuple[int, float]] = set()
        self._next_look = 0.0
        for pid in selection.pids:
            try:
                self._named.add((pid, read_stat(pid).started))
                find_runtime(pid)
            except (OSError, TruthprofError) as failure:
                problem = describe_failure(pid, failure) or "there is no such process"
                raise TruthprofError(f"cannot sample process {pid}: {problem}") from None

    @property
    def exhausted(self) -> bool:
        """Whether only ids were given, and their families have ended."""
        open_ended = any(self._selection[1:])
        return not open_ended and not any(entry.bequeaths for entry in self._entries.values())

    def update(self) -> None:
        now, due = time.monotonic(), set[int]()
        if (present := self._listing.if_changed()) is not None:
            for pid in self._entries.keys() - present:
                self._forget(pid)
            due = present - self._entries.keys() - {os.getpid()}
        if now >= self._next_look:
            due |= {pid for pid, entry in self._entries.items() if entry.look_at <= now}
        if due:
            self._look_at(due, now)
            self._next_look = min((entry.look_at for entry in self._entries.values()), default=0)

    def still_is(self, member: Member) -> bool:
        """Its id may have passed to another program."""
        self._look_at({member.pid} & self.members.keys(), time.monotonic())
        return self.members.get(member.pid) is member

    def lose(self, pid: int, problem: str | None) -> None:
        """The sampler has dropped it. Without a problem, it may yet be a Python again."""
        self.members.pop(pid, None)
        if entry := self._entries.get(pid):
            entry.since = entry.look_at = self._next_look = time.monotonic()
            entry.search_at = float("inf") if problem else 0
        if problem:
            self._complain(f"cannot sample process {pid}: {problem}")

    def _look_at(self, pids: set[int], now: float) -> None:
        stats = {}
        for pid in pids:
            try:
                stats[pid] = read_stat(pid)
            except OSError:
                self._forget(pid)
        for pid in sorted(stats, key=lambda pid: (stats[pid].started, pid)):  # Parents first.
            with contextlib.suppress(*GONE):
                self._examine(pid, stats[pid], now)

    def _examine(self, pid: int, stat: ProcessStat, now: float) -> None:
        entry = self._entries.get(pid)
        if entry is None or entry.stat.started != stat.started:
            self._forget(pid)
            age = max(seconds_since_boot() - stat.started, 0)
            entry = self._entries[pid] = _Entry(stat, (pid, stat.started) in self._named, now - age)
        elif entry.stat.image[1] != stat.image[1] or stat.ended:  # A new name alone is no new program.
            self.members.pop(pid, None)
            entry.stat, entry.since, entry.search_at = stat, now, 0
        age = now - entry.since
        entry.look_at = now + min(age / 2, _LOOK_WITHIN)
        if stat.ended or stat.image[0].startswith(OUR_NAME):
            entry.bequeaths, entry.look_at = False, now + _LOOK_WITHIN
            return
        entry.bequeaths |= stat.parent in self._entries and self._entries[stat.parent].bequeaths
        if pid in self.members or now < entry.search_at or not (entry.bequeaths or self._is_chosen(pid)):
            return
        entry.search_at = now + min(age / 2, _SEARCH_WITHIN)
        try:
            if runtime := find_runtime(pid):
                self.members[pid] = Member(Watch(pid, runtime, None), {**identify(pid), **self._labels})
                entry.bequeaths = True
        except (OSError, TruthprofError) as failure:
            if isinstance(failure, TruthprofError) or (b"python" in stat.image[0] and age > _LASTING_REFUSAL):
                self.lose(pid, describe_failure(pid, failure))

    def _is_chosen(self, pid: int) -> bool:
        _, cgroups, patterns, everything = self._selection
        with contextlib.suppress(PermissionError):
            return (
                everything
                or any(own.is_relative_to(chosen) for chosen in cgroups for own in cgroups_of(pid))
                or any(pattern.search(" ".join(command_of(pid))) for pattern in patterns)
            )
        return False

    def _forget(self, pid: int) -> None:
        self._entries.pop(pid, None)
        self.members.pop(pid, None)
