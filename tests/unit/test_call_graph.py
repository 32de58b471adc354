import itertools

import numpy as np
import pytest
from harness import Recording
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from truthprof.formats.draft import Paths
from truthprof.model.callgraph import CallGraph
from truthprof.model.stacks import Tree

FUNCTIONS = 5
samples = st.lists(
    st.tuples(st.lists(st.integers(0, FUNCTIONS - 1), min_size=1, max_size=6), st.integers(1, 99)),
    min_size=1,
    max_size=12,
)


def unfolded(samples, with_entries=True):
    graph, tree = CallGraph(), Tree()
    for path, weight in samples:
        graph.add_entry(path[0], weight * with_entries)
        graph.add_own(path[-1], path[-1], weight)
        for caller, callee in itertools.pairwise(path):
            graph.add_call(caller, caller, callee, weight)
    if not with_entries:
        graph.balance({function: function for function in range(FUNCTIONS)}, FUNCTIONS)
    ids, weights = graph.unfold(tree)
    stacks = tree.stacks()
    return [(stacks.path(stack), weight) for stack, weight in zip(ids, weights, strict=True)]


def totals(samples, part):
    return [sum(weight for path, weight in samples if function in part(path)) for function in range(FUNCTIONS)]


@given(samples)
def test_own_weights_are_kept_and_only_real_calls_are_used(samples):
    rebuilt = unfolded(samples)
    assert totals(rebuilt, lambda path: path[-1:]) == pytest.approx(totals(samples, lambda path: path[-1:]))
    real = {pair for path, _ in samples for pair in itertools.pairwise(path)}
    assert {pair for path, _ in rebuilt for pair in itertools.pairwise(path)} <= real


@given(samples)
def test_without_cycles_inclusive_weights_are_kept_too(samples):
    samples = [(sorted(set(path)), weight) for path, weight in samples]
    assert totals(unfolded(samples), list) == pytest.approx(totals(samples, list))


@given(samples)
def test_a_callgrind_file_gives_back_the_inclusive_weights_outside_cycles(tmp_path_factory, samples):
    folder = tmp_path_factory.getbasetemp()
    (folder / "folded").write_text("".join(f"{';'.join(f'f{n}' for n in path)} {weight}\n" for path, weight in samples))
    Recording(folder / "folded").output("export", "--format", "callgrind", "-o", folder / "callgrind")
    found, calls = Recording(folder / "callgrind").seconds(), np.zeros((FUNCTIONS, FUNCTIONS))
    for caller, callee in {pair for path, _ in samples for pair in itertools.pairwise(path)}:
        calls[caller, callee] = 1
    _, parts = connected_components(calls, connection="strong")
    for function, weight in enumerate(totals(samples, list)):
        if list(parts).count(parts[function]) == 1:
            assert found.get(f"f{function}", 0) == pytest.approx(weight)


@given(samples)
def test_entries_that_a_file_leaves_out_are_found(samples):
    samples = [(sorted(set(path)), weight) for path, weight in samples]
    assert totals(unfolded(samples, with_entries=False), list) == pytest.approx(totals(samples, list))


@given(st.lists(st.lists(st.integers(0, 3), max_size=6), max_size=20))
def test_interning_paths_together(lists):
    paths, leaf_first = Paths(), Paths()
    for path in lists:
        paths.add(path)
    ends = np.cumsum([len(path) for path in lists], dtype=np.int64)
    leaf_first.add_leaf_first(np.array([frame for path in lists for frame in reversed(path)], np.intc), ends)
    for stacks, ids in (paths.intern(), leaf_first.intern()):
        assert [stacks.path(stack) for stack in ids] == lists
        assert len(stacks) == len({tuple(path[: end + 1]) for path in lists for end in range(len(path))})
