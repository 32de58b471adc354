"""The recorder's side of `truthprof.Event`."""

import time
from collections import deque
from typing import NamedTuple

from truthprof.model.vocabulary import BUILT_IN_METRICS, Unit
from truthprof.record.encoder import Encoder
from truthprof.record.pace import Pace, budget_for
from truthprof.record.probing import Attendant
from truthprof.record.switchboard import Call, Switchboard
from truthprof.target.code import Site
from truthprof.target.procfs import read_stat
from truthprof.target.waiters import Waiters, runtime_of

_MOST_EVENTS, _MOST_PROCESSES, _LARGEST_ID = 100, 256, 1 << 22
#: What a call costs the program besides the time that we take over it.
_DIALLING = 80_000
#: A process id may have passed to another program after this long.
_RECHECK_AFTER = 20_000_000
_UNITS: dict[str, Unit] = {"bytes": "bytes", "seconds": "seconds"}


class _Sample(NamedTuple):
    name: str
    unit: Unit
    least: float
    where: tuple[int, int, int, list[Site | None], str]
    weight: float
    chance: float


class _Process:
    def __init__(self, pid: int) -> None:
        self.image = read_stat(pid).image
        self.waiters = Waiters(pid, runtime_of(pid))
        self.checked_at = 0
        self.paces: dict[str, Pace] = {}


class Events(Attendant):
    def __init__(self, encoder: Encoder, switchboard: Switchboard, budget: float | None = None) -> None:
        self.encoder, self._budget = encoder, budget
        self._processes: dict[int, _Process] = {}
        self._samples: deque[_Sample] = deque()
        self._units: dict[str, Unit] = {}
        self._overflowed = False
        switchboard.handlers["event"] = self._on_call

    def step(self) -> None:
        for _ in range(len(self._samples)):
            name, unit, least, (pid, tid, at, sites, labels), weight, chance = self._samples.popleft()
            self.encoder.declare(name, unit, least)
            self.encoder.add_figure(
                name, self.encoder.locate(pid, tid, at, sites, labels, in_probe=True), weight, chance
            )

    def finish(self) -> None:
        self.step()
        if self._overflowed:
            self.encoder.block.notes.append(f"only the first {_MOST_EVENTS} kinds of truthprof.Event were recorded")

    def _on_call(self, call: Call) -> bytes:
        began = time.monotonic_ns()
        tid, *numbers, chosen, unit, name = call.message.decode().split(" ", 6)
        amount, mean, least = map(float, numbers)
        name = f"event:{name}" if name in BUILT_IN_METRICS else name
        if name not in self._units and len(self._units) == _MOST_EVENTS:
            self._overflowed = True
            return b"inf"
        process = self._process(call.pid, began)
        if all(0 < number < 1e29 for number in (amount, mean, least)) and 0 < int(tid) <= _LARGEST_ID:
            outer_tid, sites, labels = process.waiters.read(int(tid), call.state)
            first_unit, where = (
                self._units.setdefault(name, _UNITS.get(unit, "count")),
                (call.pid, outer_tid, began, sites, labels),
            )
            self._samples.append(_Sample(name, first_unit, least, where, max(amount, mean), min(amount / mean, 1)))
        if name not in process.paces:
            process.paces[name] = Pace(least, budget_for(bool(int(chosen)), self._budget))
        now = time.monotonic_ns()
        return b"%r" % process.paces[name].charge(now - began + _DIALLING, now)

    def _process(self, pid: int, now: int) -> _Process:
        process = self._processes.get(pid)
        if process and now < process.checked_at + _RECHECK_AFTER:
            return process
        if process is None or process.image != read_stat(pid).image:
            if len(self._processes) >= _MOST_PROCESSES:
                self._processes.clear()
            process = self._processes[pid] = _Process(pid)
        process.checked_at = now
        return process
