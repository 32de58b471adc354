"""The interval of `compare` and its warnings, on simulated timings whose truth is known."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from truthprof.experiments.compare.race import Goal, random_order
from truthprof.model.ratios import FEWEST_PAIRS, ratio_of_means
from truthprof.model.statistics import Estimate
from truthprof.model.steadiness import find_drift, find_humps

TRIALS, PAIRS = 1000, 40
#: Each gives runs in the order in which they happen.
NOISES = {
    "normal": lambda chance, runs: chance.normal(1, 0.03, runs),
    "skewed": lambda chance, runs: 1 + 0.05 * chance.lognormal(0, 1, runs),
    "two humps": lambda chance, runs: chance.normal(1, 0.01, runs) + (chance.random(runs) < 0.3),
    "drifting": lambda chance, runs: np.linspace(1, 2, runs) * chance.normal(1, 0.01, runs),
    "wandering": lambda chance, runs: np.exp(np.cumsum(chance.normal(0, 0.04, runs))),
    "first is slower": lambda chance, runs: chance.normal(np.resize([1.1, 1], runs), 0.01),
    "rhythmic": lambda chance, runs: chance.normal(np.resize([1.1, 1, 1, 1.1], runs), 0.01),
}


@pytest.fixture(autouse=True)
def seeded_order(monkeypatch):
    monkeypatch.setattr("truthprof.experiments.compare.race.random", random.Random(0))


def interleaved(chance, noise, pairs):
    runs = NOISES[noise](chance, 2 * pairs).reshape(pairs, 2)
    return np.take_along_axis(runs, np.array([random_order() for _ in range(pairs)]), axis=1).T


def ever_misses(a, b, truth, is_last):
    """The worst that any rule for stopping could do."""
    looks = (ratio_of_means(a[:n], b[:n], is_last(n)) for n in range(FEWEST_PAIRS, len(a) + 1))
    return any(not low <= truth <= high for _, low, high in looks)


@pytest.mark.parametrize("noise", NOISES)
def test_the_interval_holds_the_truth_wherever_it_is_stopped(noise):
    chance = np.random.default_rng(1)
    trials = (interleaved(chance, noise, PAIRS) for _ in range(TRIALS))
    assert sum(ever_misses(a, 1.3 * b, 1.3, PAIRS.__eq__) for a, b in trials) <= 0.05 * TRIALS


def test_an_ordinary_interval_would_not():
    chance = np.random.default_rng(1)
    trials = (interleaved(chance, "normal", PAIRS) for _ in range(TRIALS))
    assert sum(ever_misses(a, b, 1, lambda _: True) for a, b in trials) > 0.1 * TRIALS


def test_slow_runs_on_one_side_count_in_full():
    chance = np.random.default_rng(2)
    ratios = [
        ratio_of_means(NOISES["normal"](chance, PAIRS), NOISES["two humps"](chance, PAIRS), last_look=True)
        for _ in range(TRIALS)
    ]
    assert sum(low <= 1.3 <= high for _, low, high in ratios) >= 0.94 * TRIALS
    assert sum(low > 1 for _, low, _ in ratios) >= 0.9 * TRIALS


@pytest.mark.parametrize("pairs", [8, 20, 200])
def test_the_bound_is_where_the_bayes_factor_is_forty(pairs):
    b = np.random.default_rng(3).normal(1, 0.01, pairs)
    ratio, _, high = ratio_of_means(np.ones(pairs), b, last_look=False)
    t = math.log(high / ratio) / stats.sem(b / b.mean())
    # Under a normal prior on the effect, t is a central t that has been stretched.
    stretch = math.sqrt(1 + pairs / 4)
    assert stats.t.pdf(t / stretch, pairs - 1) / stretch / stats.t.pdf(t, pairs - 1) == pytest.approx(40)


@given(st.lists(st.tuples(st.floats(1e-4, 1e4), st.floats(1e-4, 1e4)), min_size=1, max_size=30), st.booleans())
def test_swapping_the_sides_inverts_the_interval(pairs, last_look):
    a, b = np.array(pairs).T
    there, back = ratio_of_means(a, b, last_look), ratio_of_means(b, a, last_look)
    assert there.low <= there.value <= there.high
    assert (there.value, there.low) == pytest.approx((1 / back.value, 1 / back.high))


def test_a_large_change_needs_less_precision_unless_a_gate_is_in_doubt():
    large = Estimate(1.5, 1.5 / 1.05, 1.5 * 1.05)
    assert Goal(50, 1).is_met(large) and Goal(50, 1, gate=0.1).is_met(large)
    assert not Goal(50, 1, gate=0.5).is_met(large) and not Goal(50, 1, precision=0.02).is_met(large)
    assert not Goal(50, 1).is_met(Estimate(1, 1 / 1.05, 1.05))


@pytest.mark.parametrize("runs", [20, 100])
@pytest.mark.parametrize(
    ("finder", "guilty", "innocent"),
    [(find_drift, "drifting", ["normal", "skewed", "two humps"]), (find_humps, "two humps", ["normal", "skewed"])],
)
def test_warnings_go_to_the_noise_that_they_name(finder, guilty, innocent, runs):
    chance = np.random.default_rng(4)

    def warned(noise):
        return sum(finder(NOISES[noise](chance, runs)) is not None for _ in range(50))

    assert warned(guilty) >= 45
    assert max(map(warned, innocent)) <= 2
