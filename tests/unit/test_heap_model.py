import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from truthprof.model.heap import Heap
from truthprof.model.statistics import event_margins
from truthprof.record.blocks import Blocks, SampledBlock
from truthprof.record.pace import ADAPTING, Pace


def heap_of(start, end, held, chance):
    return Heap(np.arange(len(start)), start, end, held, held, np.zeros(len(start), bool), chance)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 20), st.integers(1, 100)), min_size=1))
def test_the_peak_of_certain_blocks_is_exact(blocks):
    start, length, size = np.array(blocks, float).T
    heap = heap_of(start, start + length, size, np.ones(len(size)))
    peak = max(size[(start <= moment) & (moment < start + length)].sum() for moment in start)
    assert heap.weights(-np.inf, np.inf)["peak"].sum() == pytest.approx(peak)


def test_a_peak_that_recurs_is_not_overestimated():
    chance, peaks = np.random.default_rng(1), []
    for _ in range(200):
        cycle = np.repeat(np.arange(30.0), chance.poisson(100, 30))
        start, end = cycle + chance.random(len(cycle)) / 3, cycle + 0.6 + chance.random(len(cycle)) / 3
        peaks.append(heap_of(start, end, np.ones(len(cycle)), cycle * 0).weights(-np.inf, np.inf)["peak"].sum())
    assert np.mean(peaks) == pytest.approx(100, abs=3)  # The plain maximum gives 121.


@pytest.mark.parametrize("expected", [3, 30, 3000])
def test_intervals_of_events_cover_the_truth(expected):
    counts = np.random.default_rng(2).poisson(expected, 5000).astype(float)
    below, above = event_margins(np.array([7 * counts, 49 * counts]), 7)
    assert 0.93 < np.mean((7 * counts - below <= 7 * expected) & (7 * expected <= 7 * counts + above)) < 0.98


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 30), st.integers(1, 12)), max_size=30))
def test_mappings_hold_the_addresses_that_were_mapped_last(steps):
    blocks, owners, made = Blocks(None, lambda block, at: None), {}, []
    for maps, start, size in steps:
        if maps:
            made.append(SampledBlock(start, size, 1, []))
            blocks.add(made[-1], True, 0)
        else:
            blocks.unmap(start, size, 0)
        owners |= dict.fromkeys(range(start, start + size), made[-1] if maps else None)
    assert [block.held for block in made] == [list(owners.values()).count(block) for block in made]


@pytest.mark.parametrize("bytes_a_second", [1e8, 1e10])
def test_the_pace_keeps_to_its_budget(bytes_a_second):
    pace, cost, samples = Pace(1 << 17, ADAPTING), 40_000, 0
    began = now = pace._began
    while now - began < 10e9:
        now, samples = now + int(1e9 * pace.charge(cost, now) / bytes_a_second), samples + 1
    assert samples * cost / 10e9 == pytest.approx(ADAPTING.early, rel=0.35)
