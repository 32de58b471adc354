"""Shares each collection's time among the sampled blocks that the collector had to scan."""

from collections import defaultdict
from collections.abc import Callable

from truthprof.record.blocks import SampledBlock
from truthprof.target.scanning import Burden, Scanning

_OLDEST = 2
#: A young collection seldom meets a sample, so collections are pooled until they have met this many.
_ENOUGH_SAMPLES = 40
#: What was there before sampling began is taken to give this much work for each byte, as the interpreter's own does.
_WORK_PER_BYTE = 0.02
#: A block that is scanned again and again is written less and less often.
_WORTH_WRITING = 0.05


class _Pool:
    def __init__(self) -> None:
        self.time = 0
        self.work: dict[SampledBlock | None, float] = defaultdict(float)


class Garbage:
    def __init__(
        self, scanning: Scanning, generational: bool, earlier: int, charge: Callable[[SampledBlock | None, int], None]
    ) -> None:
        """`earlier` is the bytes that the process had before. `charge` is given a block or None, and nanoseconds."""
        self._scanning, self._generational, self._earlier, self._charge = scanning, generational, earlier, charge
        self._new: dict[SampledBlock, None] = {}
        self._generations: list[dict[SampledBlock, Burden]] = [{} for _ in range(_OLDEST + 1)]
        self._pools = [_Pool() for _ in range(_OLDEST + 1)]
        self._pool: _Pool | None = None
        self._began = self._settled_time = 0

    def add(self, block: SampledBlock) -> None:
        self._new[block] = None

    def remove(self, block: SampledBlock) -> None:
        self._new.pop(block, None)
        for blocks in self._generations:
            blocks.pop(block, None)

    def begin(self, generation: int, at: int) -> None:
        """If any block is new, the collector waits for this call."""
        oldest = min(generation, _OLDEST) if self._generational else _OLDEST
        self._pool, self._began = self._pools[oldest], at
        scanned = {block: self._scanning.burden(block.address, block.size) for block in self._new}
        self._new.clear()
        for blocks in self._generations[1 : oldest + 1]:
            scanned |= blocks
            blocks.clear()
        if scanned:
            survivors, work = self._generations[min(oldest + 1, _OLDEST)], self._pool.work
            for (block, burden), tracked in zip(
                scanned.items(), self._scanning.tracked([*scanned.values()]), strict=True
            ):
                if tracked and burden.work:
                    work[block] += burden.work * block.scale
                    survivors[block] = burden
        if oldest == _OLDEST:
            self._pool.work[None] += self._earlier * _WORK_PER_BYTE

    def excuse(self, until: int) -> None:
        """The collector has been waiting for us."""
        self._began = until

    def end(self, at: int) -> None:
        if pool := self._pool:
            pool.time += max(at - self._began, 0)
            self._pool = None
            enough = len(pool.work) >= _ENOUGH_SAMPLES or None in pool.work
            if enough and (None not in pool.work or pool.time >= _WORTH_WRITING * self._settled_time):
                self._settle(pool)

    def finish(self) -> None:
        for pool in self._pools:
            if pool.time:
                self._settle(pool)

    def _settle(self, pool: _Pool) -> None:
        work = pool.work if (whole := sum(pool.work.values())) else {None: 1}
        for block, part in work.items():
            self._charge(block, round(pool.time * part / (whole or 1)))
        self._settled_time += pool.time * (None in pool.work)
        pool.time, pool.work = 0, defaultdict(float)
