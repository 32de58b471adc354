import numpy as np
import pytest
from harness import ROOT
from hypothesis import given
from hypothesis import strategies as some

from truthprof.formats.loading import load
from truthprof.model.thinning import thin


@given(
    some.lists(some.tuples(some.integers(0, 5), some.floats(0.001, 100), some.floats(0, 1)), min_size=1),
    some.integers(1, 9),
)
def test_each_slot_has_one_group_and_one_of_its_own_items(items, budget):
    group, weight, position = map(np.array, zip(*items, strict=True))
    slot, chosen = thin(group, weight, position, budget)
    assert (slot[chosen] == np.arange(len(chosen))).all() and (group[chosen][slot] == group).all()
    assert len(chosen) <= budget + len(set(group))


def test_an_item_is_drawn_in_proportion_to_its_weight():
    count = 20_000
    _, chosen = thin(np.arange(2 * count) // 2, np.tile([1.0, 3.0], count), np.zeros(2 * count), 1)
    assert (chosen % 2).mean() == pytest.approx(0.75, abs=5 * (0.75 * 0.25 / count) ** 0.5)


def test_a_thinned_recording_keeps_its_totals():
    path = ROOT / "tests/recordings/version-1.tprof"
    whole, thinned = load(path), load(path, most_samples=60)
    assert len(thinned.samples) < len(whole.samples) / 2
    assert thinned.total("wall") == pytest.approx(whole.total("wall"), rel=0.01)
    assert thinned.total("cpu") == pytest.approx(whole.total("cpu"), rel=0.05)
