"""The sampled blocks that one process still holds, and how much of each it has touched."""

import bisect
import math
import time
from collections.abc import Callable

from truthprof.model.vocabulary import LARGE_BLOCK
from truthprof.target.code import Site
from truthprof.target.pages import Pages

#: Asking about pages may take this share of the time. Freeing a byte is allowed for as so many nanoseconds.
_SHARE, _TIME_PER_BYTE = 0.005, 8


class SampledBlock:
    __slots__ = ("address", "number", "pieces", "scale", "sites", "size", "touched")

    def __init__(self, address: int, size: int, mean: int, sites: list[Site | None]) -> None:
        self.address, self.size, self.sites = address, size, sites
        #: How many such blocks it stands for.
        self.scale = -1 / math.expm1(-size / mean)
        self.touched = 0 if size >= LARGE_BLOCK else size
        #: Its number in the recording, once it has been written.
        self.number = -1
        #: The ends of what is left of it, since a mapping can be given back in part.
        self.pieces = [(address, address + size)]

    @property
    def held(self) -> int:
        return sum(end - start for start, end in self.pieces)


class Blocks:
    def __init__(self, pages: Pages, changed: Callable[[SampledBlock, int], None]) -> None:
        """`changed` is told of each block that has shrunk or been touched, and when."""
        self.by_address: dict[int, SampledBlock] = {}
        self._pages, self._changed = pages, changed
        #: Each piece of a mapping, in order: its ends, and its block.
        self._mapped: list[tuple[int, int, SampledBlock]] = []
        self._untouched: dict[SampledBlock, None] = {}
        self._look_at = 0

    def __len__(self) -> int:
        return len(self.by_address) + len(self._mapped)

    def add(self, block: SampledBlock, mapped: bool, at: int) -> None:
        """Whatever was there has been freed unseen."""
        if mapped:
            self.unmap(block.address, block.size, at)
            bisect.insort(self._mapped, (*block.pieces[0], block))
        else:
            self.free(block.address, at)
            self.by_address[block.address] = block
        if block.touched < block.size:
            self._untouched[block] = None

    def free(self, address: int, at: int) -> SampledBlock | None:
        if block := self.by_address.pop(address, None):
            self._cut(block, address, address + block.size, at)
        return block

    def unmap(self, start: int, size: int, at: int) -> None:
        end, mapped = start + size, self._mapped
        first = bisect.bisect_right(mapped, start, key=lambda piece: piece[1])
        last = bisect.bisect_left(mapped, end, key=lambda piece: piece[0])
        met = mapped[first:last]
        mapped[first:last] = [(*rest, block) for low, high, block in met for rest in _without(low, high, start, end)]
        for block in {block for _, _, block in met}:
            self._cut(block, start, end, at)

    def look(self, at: int, allowance: float = 0) -> None:
        """Find out what has been touched, unless that would be too dear just now."""
        if self._untouched and at + allowance >= self._look_at:
            began = time.monotonic_ns()
            for block in list(self._untouched):
                self._measure(block, at)
            self._look_at = at + int((time.monotonic_ns() - began) / _SHARE)

    def _cut(self, block: SampledBlock, start: int, end: int, at: int) -> None:
        # Just before, since this may be the peak.
        if block in self._untouched:
            self._measure(block, at - 1000)
        if block.size >= LARGE_BLOCK:
            self.look(at - 1000, _TIME_PER_BYTE * block.touched)
        block.pieces = [rest for piece in block.pieces for rest in _without(*piece, start, end)]
        block.touched = self._touched(block) if block.size >= LARGE_BLOCK else block.held
        if not block.pieces:
            self._untouched.pop(block, None)
        self._changed(block, at)

    def _measure(self, block: SampledBlock, at: int) -> None:
        # It never falls, as pages do not count that are shared with a child.
        if (touched := self._touched(block)) > block.touched:
            block.touched = touched
            self._changed(block, at)
        if touched >= block.held:
            del self._untouched[block]

    def _touched(self, block: SampledBlock) -> int:
        return sum(self._pages.touched(start, end - start) for start, end in block.pieces)


def _without(low: int, high: int, start: int, end: int) -> list[tuple[int, int]]:
    return [(a, b) for a, b in ((low, min(high, start)), (max(low, end), high)) if a < b]
