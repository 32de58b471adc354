"""Interned stacks, as a tree. Work on it is about linear in its size, however deep the stacks are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from truthprof.model.arrays import Flags, Floats, Ids

NO_STACK = -1
DROPPED = -1


@dataclass(frozen=True)
class Stacks:
    """Stack `i` is stack `parent[i]` with `frame[i]` on top. A parent always comes before its children."""

    parent: Ids
    frame: Ids

    def __len__(self) -> int:
        return len(self.parent)

    def path(self, stack: int) -> list[int]:
        """Its frames, root first."""
        parents, frames = self._lists
        path = []
        while stack != NO_STACK:
            path.append(frames[stack])
            stack = parents[stack]
        return path[::-1]

    def subtree_sums(self, values: Floats) -> Floats:
        """For each stack, the sum of the values of all stacks that begin with it."""
        enter, leave = self._tour
        running = np.zeros(len(self) + 1)
        running[enter + 1] = values
        np.cumsum(running, out=running)
        return np.maximum(running[leave] - running[enter], 0)

    def depth_first_places(self) -> Ids:
        return self._tour[0]

    def outermost(self, keys: Ids) -> Flags:
        """Whether no ancestor has the stack's key. Summing over these counts recursion once."""
        enter, leave = self._tour
        width = len(self) + 1
        starts = keys * width + enter  # Gives each key a stretch of its own.
        starts.sort()
        places = starts % width
        reach = np.empty_like(enter)
        reach[enter] = leave - enter
        reach = reach[places]
        reach += starts
        np.maximum.accumulate(reach, out=reach)
        flags = np.ones(len(self), bool)
        flags[places[1:]] = starts[1:] >= reach[:-1]
        return flags[enter]

    def nearest(self, marked: Flags) -> Ids:
        """For each stack, the longest marked one that it begins with (perhaps itself), or NO_STACK."""
        if not marked.any():
            return np.full(len(self), NO_STACK)
        link = np.append(np.where(marked, np.arange(len(self)), self.parent), NO_STACK)
        while ((further := link[link]) != link).any():
            link = further
        return link[:-1]

    def containing(self, marked_frames: Flags) -> Flags:
        """For each stack, whether it has a marked frame. NO_STACK, as an index, gives False."""
        return np.append(self.nearest(marked_frames[self.frame]) >= 0, False)

    def rebuilt(self, new_frame: Ids) -> tuple["Stacks", Ids]:
        """The tree with each frame replaced or DROPPED and equal stacks merged, and each stack's new id."""
        new_ids = self.grafted(tree := Tree(), new_frame)
        return tree.stacks(), new_ids

    def grafted(self, tree: "Tree", new_frame: Ids) -> Ids:
        """Adds the stacks to a tree, as `rebuilt` does, and gives each one's id there."""
        new_ids = [NO_STACK] * (len(self) + 1)
        for stack, (parent, frame) in enumerate(zip(self._lists[0], new_frame[self.frame].tolist(), strict=True)):
            parent = new_ids[parent]
            new_ids[stack] = parent if frame == DROPPED else tree.child(parent, frame)
        return np.array(new_ids[:-1], np.int64)

    def with_roots(self, frames: list[int]) -> "Stacks":
        """With one more stack at the end for each of the frames."""
        roots = np.array(frames, np.int64)
        return Stacks(np.append(self.parent, np.full_like(roots, NO_STACK)), np.append(self.frame, roots))

    @cached_property
    def _lists(self) -> tuple[list[int], list[int]]:
        return self.parent.tolist(), self.frame.tolist()

    @cached_property
    def _tour(self) -> tuple[Ids, Ids]:
        """Each stack's place in a depth-first order, and the place just after its last descendant."""
        size = np.ones(len(self), np.int64)
        for stacks, ancestors in self._levels[::-1] or self._hops():
            np.add.at(size, ancestors, size[stacks].copy())
        # A stack comes after its parent, and after its elder siblings with all their descendants.
        siblings = np.argsort(self.parent, kind="stable")
        before = np.cumsum(size[siblings]) - size[siblings]
        eldest = np.diff(self.parent[siblings], prepend=NO_STACK - 1) > 0
        enter = np.empty_like(size)
        enter[siblings] = before - np.maximum.accumulate(before * eldest) + 1
        del siblings, before
        for stacks, ancestors in self._levels or self._hops():
            enter[stacks] += enter[ancestors]
        enter -= 1
        return enter, enter + size

    @cached_property
    def _levels(self) -> list[tuple[Ids | slice, Ids]]:
        """The stacks of each depth and their parents, if they are stored by depth. That is quicker than `_hops`."""
        if (self.parent[1:] < self.parent[:-1]).any():
            return []
        edges = [int(np.searchsorted(self.parent, 0))]
        while edges[-1] < len(self):
            edges.append(int(np.searchsorted(self.parent, edges[-1])))
        return [(slice(start, end), self.parent[start:end]) for start, end in pairwise(edges)]

    def _hops(self) -> Iterator[tuple[Ids | slice, Ids]]:
        """The stacks that have an ancestor 1, 2, 4, ... frames up, and those ancestors."""
        link = self.parent.copy()
        stacks = np.flatnonzero(link >= 0)
        while len(stacks):
            ancestors = link[stacks]
            yield stacks, ancestors
            link[stacks] = further = link[ancestors]
            stacks = stacks[further >= 0]


class Tree:
    """Interns stacks one frame at a time."""

    def __init__(self) -> None:
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self._children)

    def child(self, parent: int, frame: int) -> int:
        return self._children.setdefault((parent, frame), len(self._children))

    def stacks(self) -> Stacks:
        pairs = np.array(list(self._children), np.int64).reshape(-1, 2)
        return Stacks(pairs[:, 0], pairs[:, 1])


def look_up(values: Ids, stacks: Ids) -> Ids:
    """`values[stacks]`, with NO_STACK passed through."""
    padded: Ids = np.append(values, NO_STACK)
    return padded[stacks]
