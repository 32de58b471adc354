import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from truthprof.model.calibration import KernelTimes, calibrate
from truthprof.model.profile import rows_of
from truthprof.model.statistics import margins, moments, succession
from truthprof.model.vocabulary import State


def samples_of(weights, lateness=0.0, doubt=0.0, state=State.RUNNING, stack=0):
    zeros = np.zeros(len(weights), np.int64)
    state = zeros + state
    metrics = {"wall": weights, "cpu": weights * (state == State.RUNNING)}
    start = np.cumsum(weights) - weights
    columns = {"stack": zeros + stack, "state": state, "lateness": zeros + lateness, "doubt": zeros + doubt}
    return rows_of(metrics, start=start, duration=weights, **columns)


def interval(samples, chosen):
    weights = samples.weights["wall"]
    columns = np.array(moments(samples, weights))
    below, above = margins(columns[:, chosen].sum(axis=1), columns.sum(axis=1))
    return (weights[chosen].sum() + np.array([-below, above])) / weights.sum()


@given(st.integers(1, 3000), st.floats(0, 1))
def test_equal_punctual_samples_give_wilsons_interval(count, share):
    hits = round(count * share)
    expected = stats.binomtest(hits, count).proportion_ci(method="wilson")
    assert interval(samples_of(np.full(count, 0.001)), np.arange(count) < hits) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_unequal_weights_are_still_covered(share):
    chance, trials, covered = np.random.default_rng(1), 1000, 0
    samples = samples_of(np.repeat([0.001, 0.01], 500))
    for _ in range(trials):
        low, high = interval(samples, chance.random(len(samples)) < share)
        covered += low <= share <= high
    assert stats.binomtest(covered, trials, 0.95).pvalue > 0.001


def test_a_part_with_light_samples_may_have_been_missed_by_heavy_ones():
    place = np.arange(1100)
    samples = samples_of(np.where(place < 1000, 0.001, 1.0))
    _, high = interval(samples, place < 500)
    assert high > stats.binomtest(0, 100).proportion_ci(method="exact").high


def test_an_interval_reaches_what_the_punctual_samples_alone_say():
    place = np.arange(10_000)
    late = place < 2000
    low, _ = interval(samples_of(np.full(10_000, 0.001), lateness=late * 0.001), late | (place % 2 == 0))
    assert low < 0.5


def test_unread_time_may_belong_to_anything():
    place = np.arange(10_000)
    _, high = interval(samples_of(np.full(10_000, 0.001), doubt=(place < 1000) * 1.0), place >= 8000)
    assert high >= 0.3


@given(st.integers(1, 2000), st.floats(0, 1))
def test_succession_is_the_beta_posterior(pauses, share):
    seen = round(pauses * share)
    posterior = stats.beta(seen + 1, pauses - seen + 1)
    assert succession(seen, pauses) == pytest.approx((posterior.mean(), *posterior.interval(0.95)), abs=1e-4)


def test_states_are_scaled_to_the_kernel_and_the_gap_before_is_reported():
    # A sampler that gets its turn mostly when the thread sleeps.
    state = np.where(np.arange(1000) % 4, State.WAITING, State.RUNNING)
    first = np.zeros(1000, np.int64)
    kernel = KernelTimes(first[:1], on_cpu=np.array([0.5]), stalled=np.zeros(1), queued=np.array([0.1]))
    samples = samples_of(np.full(1000, 0.001), state=state, lateness=0.0005)
    result = calibrate(samples, first, first > 0, kernel, 1)
    wall = result.samples.weights["wall"]
    assert [wall[state == State.RUNNING].sum(), wall[state == State.WAITING].sum()] == pytest.approx([0.5, 0.4])
    assert result.unsampled_wall[0, State.QUEUED] == pytest.approx(0.1)
    assert result.kernel_gap == pytest.approx(-0.5)


@pytest.mark.parametrize("counted", [0.22, 0.3, 0.6])
def test_the_kernels_queue_time_does_not_move_punctual_samples_to_other_code(counted):
    # Stack 0 computes and is preempted. Stack 1 sleeps, and is seen just woken.
    counts = [300, 200, 100, 400]
    state = np.repeat([State.RUNNING, State.QUEUED, State.QUEUED, State.WAITING], counts)
    stack, first = np.repeat([0, 0, 1, 1], counts), np.zeros(1000, np.int64)
    kernel = KernelTimes(first[:1], on_cpu=np.array([0.3]), stalled=np.zeros(1), queued=np.array([counted]))
    result = calibrate(samples_of(np.full(1000, 0.001), state=state, stack=stack), first, first > 0, kernel, 1)
    assert np.bincount(stack, result.samples.weights["wall"]) == pytest.approx([0.5, 0.5])
