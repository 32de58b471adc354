"""Simulated profilers, whose faults are known exactly."""

import numpy as np
import pytest
import scipy.stats

from truthprof.experiments.audit.evidence import Comparison, distortion_evidence, error_evidence
from truthprof.experiments.audit.scoring import TOLERANCE
from truthprof.model.statistics import mean_of_runs, slope_of_runs, student


def run(chance, samples, keep=(1, 1, 1), lanes=True):
    true = chance.uniform(0.8, 1.2, (3, 8)) * [[0.5], [0.4], [0.1]]
    counts = chance.multinomial(samples, (true / true.sum()).ravel()).reshape(true.shape)
    counts = chance.binomial(counts, np.array(keep)[:, None]) * 12345.0  # The unit of weight must not matter.
    nowhere = np.zeros((3, 1))
    return Comparison(np.hstack([counts, nowhere] if lanes else [counts * 0, counts.sum(1, keepdims=True)]), true)


def convictions(make_runs, trials):
    chance = np.random.default_rng(1)
    return sum(error_evidence(make_runs(chance)).proven > TOLERANCE for _ in range(trials))


@pytest.mark.parametrize("samples", [15, 40, 400, 4000])
@pytest.mark.parametrize(("runs", "lanes"), [(2, True), (6, True), (4, False)])
def test_chance_is_not_called_bias(samples, runs, lanes):
    assert convictions(lambda chance: [run(chance, samples, lanes=lanes) for _ in range(runs)], 400) <= 1


@pytest.mark.parametrize(("runs", "lanes"), [(3, True), (8, False)])
def test_dropping_a_quarter_of_a_function_is_proven(runs, lanes):
    assert convictions(lambda chance: [run(chance, 2000, (0.75, 1, 1), lanes) for _ in range(runs)], 100) >= 90


def test_errors_that_cancel_between_runs_are_proven():
    assert convictions(lambda chance: [run(chance, 500, keep) for keep in [(1, 0.2, 1), (0.25, 1, 0.4)]], 100) == 100


def test_distortion_must_stand_out_from_drift():
    assert distortion_evidence(np.array([[0.1, -0.1], [0.09, -0.09]])).proven < 0.05
    assert distortion_evidence(np.array([[0.3, -0.3], [0.32, -0.32], [0.31, -0.31]])).proven > 0.2


@pytest.mark.parametrize("freedom", [1, 2, 7, 40, 500])
def test_students_t(freedom):
    for probability in (0.975, 0.9995):
        assert student(probability, freedom) == pytest.approx(scipy.stats.t.ppf(probability, freedom), rel=1e-3)


def test_intervals_from_runs():
    x, y = [0, 1, 2, 3, 4], [0.1, 0.9, 2.3, 2.8, 4.2]
    assert mean_of_runs(y)[1:] == pytest.approx(scipy.stats.ttest_1samp(y, 0).confidence_interval(), rel=1e-4)
    fit, slope = scipy.stats.linregress(x, y), slope_of_runs(x, y)
    assert (slope.value, slope.high - slope.value) == pytest.approx(
        (fit.slope, fit.stderr * scipy.stats.t.ppf(0.975, 3)), rel=1e-4
    )
