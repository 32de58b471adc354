import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from truthprof.experiments.causal.candidates import Candidate
from truthprof.experiments.causal.stage import WHOLE_RUN
from truthprof.experiments.causal.study import SPEEDUPS, Miss, Observation, Study, Subject
from truthprof.model.speedups import curve_of
from truthprof.probe.causal.board import Setting

STEPS = np.array(SPEEDUPS)


@given(st.floats(0.3, 1), st.floats(0.25, 0.75))
def test_a_knee_is_found_where_the_curve_turns_flat(share, knee):
    times = np.tile(1 - share * np.minimum(STEPS, knee), (3, 1))
    assert curve_of(SPEEDUPS, times).knee == pytest.approx(knee, abs=0.02)


@given(st.floats(-1, 1))
def test_a_straight_curve_has_no_knee(share):
    assert curve_of(SPEEDUPS, np.tile(1 - share * STEPS, (3, 1))).knee is None


def test_intervals_cover_the_truth_though_the_program_drifts():
    random, trials = np.random.default_rng(1), 300
    covered = 0
    for _ in range(trials):
        times = (1 - 0.4 * STEPS) * random.uniform(0.7, 1.3, (6, 1)) * random.normal(1, 0.03, (6, 5))
        gain = curve_of(SPEEDUPS, times).gains[2]
        covered += gain.low <= 0.2 <= gain.high
        assert gain.high - gain.low < 0.25
    assert covered / trials == pytest.approx(0.95, abs=0.04)


def studied(experiment):
    subject = Subject(Candidate(None, "", 0.5, 1, Setting(), 0.4, 0.05), asked_for=True)
    study = Study([subject], WHOLE_RUN)
    study.run(experiment, lambda: False, lambda _: None)
    return subject, [gain.value for gain in study.curves()[subject].gains]


def seen(time, demand=0):
    return Observation({WHOLE_RUN: time}, 1, 1, time, 0.5, demand)


def test_a_speed_up_that_stalls_the_program_is_extrapolated():
    subject, gains = studied(lambda setting, _: Miss.STALLED if setting.speedup == 1 else seen(1 - setting.speedup / 2))
    assert subject.is_extrapolated and gains == pytest.approx(STEPS / 2)


def test_a_brief_target_is_spread_over_its_threads():
    subject, gains = studied(lambda s, _: seen(1 - s.speedup * s.spread) if s.spread else Miss.TOO_BRIEF)
    assert subject.is_brief and gains == pytest.approx(STEPS * 0.4)


def test_no_gain_is_predicted_that_would_need_more_of_the_gil_than_there_is():
    _, gains = studied(lambda setting, _: seen(1 - setting.speedup / 2, demand=0.8))
    assert gains == pytest.approx(np.minimum(STEPS / 2, 0.2))
