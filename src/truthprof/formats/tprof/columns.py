"""Gathers the samples of a recording's blocks into columns, and can thin them as it goes."""

import math
import struct

import numpy as np

from truthprof.formats.tprof.schema import OPTIONAL_COLUMNS, Block
from truthprof.model.arrays import Ids, constant, joined, taken

_REQUIRED = ("thread", "start", "span", "state", "late", "paused", "overtaken", "stack")
#: Samples that are handled together. So few stay in the cache.
_BATCH = 30_000


class Columns:
    """Besides the columns of the format, with `start` counted from zero, there is each sample's `stretch`.

    A stretch is a block or, where samples are thinned, several. The kernel's clocks are known for each.
    """

    def __init__(self, samples_per_byte: float = math.inf) -> None:
        self.stretches = 0
        #: How many samples each one that is kept stands for, at most.
        self.thinning = 1
        self._density = samples_per_byte
        self._waiting: list[Block] = []
        self._waiting_samples = self._waiting_bytes = self._clock = 0
        self._batches: list[dict[str, Ids]] = []
        self._clocks = [np.zeros((0, 5), np.int64)]

    def add(self, block: Block, size: int) -> None:
        count = len(block.thread)
        if any(len(getattr(block, name)) != count for name in _REQUIRED) or any(
            len(getattr(block, name)) not in (0, count) for name in OPTIONAL_COLUMNS
        ):
            raise ValueError
        self._waiting.append(block)
        self._waiting_samples += count
        self._waiting_bytes += size
        if self._waiting_samples >= _BATCH:
            self._take_batch()

    def samples(self) -> dict[str, Ids]:
        """In order of thread, and then of time. A column of nothing but zeros takes no memory."""
        self._take_batch()
        names = (*_REQUIRED, *OPTIONAL_COLUMNS, "stretch")
        if len(self._batches) > 1:
            self._batches = [{name: joined([batch[name] for batch in self._batches]) for name in names}]
        order = np.argsort(self._batches[0]["thread"], kind="stable")
        return {name: taken(column, order) for name, column in self._batches[0].items()}

    def clocks(self) -> Ids:
        """Rows of a stretch, a thread and its three times."""
        return np.concatenate(self._clocks)

    def _take_batch(self) -> None:
        blocks, count = self._waiting, self._waiting_samples
        batch = {name: self._column(name) for name in (*_REQUIRED, *OPTIONAL_COLUMNS)}
        batch["start"] = self._clock + np.cumsum(batch["start"])
        self._clock = int(batch["start"][-1]) if count else self._clock
        step = math.ceil(count / (self._density * self._waiting_bytes)) if count else 1
        stretches = self.stretches + np.arange(len(blocks)) * (step <= 1)
        batch["stretch"] = np.repeat(stretches, [len(block.thread) for block in blocks])
        clocks = [
            (stretch, *row) for stretch, block in zip(stretches.tolist(), blocks, strict=True) for row in block.clocks
        ]
        self._clocks.append(np.array(clocks, np.int64).reshape(-1, 5))
        self._batches.append(self._thinned(batch, step) if step > 1 else batch)
        self.stretches += len(blocks)
        self.thinning = max(self.thinning, step)
        self._waiting, self._waiting_samples, self._waiting_bytes = [], 0, 0

    def _column(self, name: str) -> Ids:
        lists = [getattr(block, name) for block in self._waiting]
        if not any(lists):
            return constant(0, self._waiting_samples)
        padded = [values or [0] * len(block.thread) for values, block in zip(lists, self._waiting, strict=True)]
        # Twice as quick as any way that numpy has.
        return np.frombuffer(b"".join([struct.pack(f"{len(values)}q", *values) for values in padded]), np.int64)

    def _thinned(self, batch: dict[str, Ids], step: int) -> dict[str, Ids]:
        """As if the rate had been lower: one random instant stands for `step` periods of a thread that adjoin."""
        order = np.argsort(batch["thread"], kind="stable")
        thread, start, span = (batch[name][order] for name in ("thread", "start", "span"))
        # A sample that is followed by a gap also says where the thread stayed, so it stands alone.
        alone = np.append((thread[1:] != thread[:-1]) | (start[1:] != start[:-1] + span[:-1]), True)
        firsts = np.flatnonzero(alone | np.roll(alone, 1) | (np.arange(len(order)) % step == 0))
        ends, spans = np.cumsum(span), np.add.reduceat(span, firsts)
        instants = (ends - span)[firsts] + np.random.default_rng(self.stretches).random(len(firsts)) * spans
        chosen = order[np.searchsorted(ends, instants, "right").clip(firsts, np.append(firsts[1:], len(order)) - 1)]
        kept = {name: taken(column, chosen) for name, column in batch.items()}
        kept["step"] = np.maximum.reduceat(batch["step"][order], firsts)
        return kept | {"start": start[firsts], "span": spans, "paused": np.add.reduceat(batch["paused"][order], firsts)}
