"""The tree's whole-array algorithms against the obvious ones."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from truthprof.model.stacks import DROPPED, NO_STACK, Stacks

FRAMES = 4


@st.composite
def trees(draw):
    size = draw(st.integers(1, 40))
    parents = [draw(st.integers(NO_STACK, index - 1)) for index in range(size)]
    parents = sorted(parents) if draw(st.booleans()) else parents
    return Stacks(np.array(parents), np.array([draw(st.integers(0, FRAMES - 1)) for _ in parents]))


def lineage(tree, stack):
    return [] if stack == NO_STACK else [stack, *lineage(tree, tree.parent[stack])]


@given(trees())
def test_inclusive_sums_count_a_recursive_frame_once(tree):
    weights = np.arange(1.0, len(tree) + 1)
    inclusive = np.bincount(tree.frame, tree.subtree_sums(weights) * tree.outermost(tree.frame), FRAMES)
    for frame in range(FRAMES):
        assert inclusive[frame] == sum(weights[stack] for stack in range(len(tree)) if frame in tree.path(stack))


@given(trees())
def test_nearest_marked_ancestor(tree):
    marked = tree.frame == 0
    expected = [next((s for s in lineage(tree, stack) if marked[s]), NO_STACK) for stack in range(len(tree))]
    assert tree.nearest(marked).tolist() == expected


@given(trees(), st.lists(st.integers(DROPPED, 2), min_size=FRAMES, max_size=FRAMES))
def test_rebuilding_renames_drops_and_merges(tree, new_frame):
    rebuilt, new_ids = tree.rebuilt(np.array(new_frame))
    for stack, new_id in enumerate(new_ids):
        assert rebuilt.path(new_id) == [new_frame[f] for f in tree.path(stack) if new_frame[f] != DROPPED]
    assert len({tuple(rebuilt.path(stack)) for stack in range(len(rebuilt))}) == len(rebuilt)
