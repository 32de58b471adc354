"""One stretch of an agent's recording, which becomes one digest."""

import math
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truthprof.fleet.pool import Pool
from truthprof.fleet.rota import Ticket
from truthprof.formats.tprof.contents import Contents
from truthprof.formats.tprof.reader import profile_from
from truthprof.formats.tprof.schema import Facts
from truthprof.model.digest import Digest
from truthprof.model.profile import LabelSet
from truthprof.model.vocabulary import FLEET, LIVE, TASK_WALL
from truthprof.record.encoder import Encoder
from truthprof.record.messages import TurnEnded
from truthprof.record.sources import Sources


class _Turn(NamedTuple):
    start: float
    owner: int
    cell: int
    scale: float
    swing: float


class Window:
    def __init__(self, sampler_numbers: Iterator[int]) -> None:
        self.began, self._started = time.monotonic_ns(), time.time()
        # It is told of no process, so no source is read: a process could name any file as its own.
        self.encoder = Encoder(self.began, Sources(), sampler_numbers)
        self.encoder.block.facts = Facts(b"", self._started, FLEET, [TASK_WALL])
        #: Nanoseconds that sampling has taken and that the processes have lived, up to `_accounted`.
        self._spent = self._lived = 0
        self._accounted = self.began
        #: One for each `live` figure, in order. A block is in many windows, and keeps to one cell in all.
        self.live_cells: list[int] = []
        self._contents = Contents(math.inf)
        self._owners: list[LabelSet] = []
        self._owner_of: dict[int, int] = {}
        self._turns: dict[int, list[_Turn]] = defaultdict(list)

    def introduce(self, pid: int, labels: LabelSet) -> None:
        if pid not in self._owner_of or self._owners[self._owner_of[pid]] is not labels:
            self._owner_of[pid] = len(self._owners)
            self._owners.append(labels)

    def add_turn(self, tickets: Sequence[Ticket], began: int, ended: TurnEnded, processes: int) -> None:
        """It stands for all the time since the last one ended, which includes our own work between the two."""
        before, self._accounted = self._accounted, time.monotonic_ns()
        stretch = (self._accounted - before) / max(ended.covered, 1)
        self._spent += ended.spent
        self._lived += (self._accounted - before) * processes
        for member, chance, cell, _ in tickets:
            self.introduce(member.pid, member.labels)
            start, owner = self.encoder.microseconds(began) / 1e6, self._owner_of[member.pid]
            self._turns[member.pid].append(_Turn(start, owner, cell, stretch / chance, math.sqrt(1 - chance)))
        self._contents.add(self.encoder.take_block(), 1)

    def close(self, at: int, process_keys: Sequence[str]) -> Digest | None:
        """None if nothing was sampled."""
        self.encoder.block.until = max(self.encoder.microseconds(at), 1)
        self.encoder.finish()
        self._contents.add(self.encoder.take_block(), 1)
        if not self._contents.threads:
            return None
        profile = replace(profile_from(self._contents), elapsed=(at - self.began) / 1e9)
        samples, pool = profile.samples, Pool()
        pid = np.array([thread.pid for thread in profile.threads])[samples.thread]
        # Probes are heard all the time. What a stranger has said counts for nothing.
        turns = np.zeros((len(samples), len(_Turn._fields)))
        for process, number in self._owner_of.items():
            turns[(pid == process) & (samples.chance > 0)] = _Turn(0, number, 0, 1, 0)
            if own := self._turns.get(process):
                rows, table = (pid == process) & (samples.chance == 0), np.array(own)
                turns[rows] = table[np.searchsorted(table[1:, 0], samples.start[rows], "right")]
        _, owner, cell, scale, swing = turns.T
        if self.live_cells:
            rows = samples.weights[LIVE] > 0
            cell[rows], swing[rows] = self.live_cells, np.sqrt(1 - samples.chance[rows])
        samples = replace(samples, cell=cell.astype(np.int64), swing=swing)
        pool.add_profile(replace(profile, samples=samples), self._owners, owner.astype(np.int64), scale)
        provenance = profile.provenance._replace(cost=self._spent / self._lived if self._lived else None)
        facts = {"started": self._started, "provenance": provenance, "process_keys": process_keys}
        digest = pool.digest(profile.elapsed, id=secrets.randbits(63), title=FLEET, **facts)
        return digest if digest.keys.size else None
