import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from truthprof.record.schedule import Schedule, choose_period

PERIOD, SECOND = 1_000_000, 10**9


class FakeTimers:
    def __init__(self):
        self.time, self.delay, self._alarms = 0, 0, {}

    def now(self):
        return self.time

    def arm(self, alarm, instant):
        self._alarms[alarm] = instant

    def wait(self, alarm):
        self.time = max(self.time, self._alarms.pop(alarm)) + self.delay
        return self.time


@pytest.mark.parametrize("settled", [False, True])
def test_each_period_has_one_instant_and_any_phase_is_as_likely(settled):
    schedule = Schedule(FakeTimers(), random.Random(1).random, PERIOD)
    schedule.settled = settled
    ticks = [schedule.wait() for _ in range(5000)]
    assert [tick.woke // PERIOD for tick in ticks] == list(range(5000))
    assert stats.kstest([tick.woke % PERIOD / PERIOD for tick in ticks], "uniform").pvalue > 0.001


def test_under_contention_the_time_just_after_an_instant_is_sampled_like_any_other():
    schedule = Schedule(FakeTimers(), random.Random(1).random, PERIOD)
    schedule.contended = True
    ticks = [schedule.wait() for _ in range(20_000)]
    assert {tick.end - tick.start for tick in ticks} == {PERIOD}
    soon = sum(later.woke - tick.woke < PERIOD / 10 for tick, later in pairwise(ticks))
    assert soon / len(ticks) == pytest.approx(0.1, rel=0.2)


SPANS = st.sampled_from([0, 30_000, PERIOD, 50 * PERIOD])


@given(st.lists(st.tuples(SPANS, SPANS, st.integers(PERIOD // 10, 10 * PERIOD)), min_size=2), st.randoms())
def test_ticks_cover_all_time_once_however_late_they_are(events, chance):
    timers = FakeTimers()
    schedule, ticks = Schedule(timers, random.Random(chance.random()).random, PERIOD), []
    schedule.contended, schedule.settled = chance.random() < 0.5, chance.random() < 0.5
    for timers.delay, work, schedule.period in events:
        ticks.append(schedule.wait())
        assert ticks[-1].late >= timers.delay
        timers.time += work
    assert ticks[0].start == 0
    assert all(tick.start < tick.end == later.start for tick, later in pairwise(ticks))
    assert all(abs(tick.end - tick.woke) <= (130 if schedule.contended else 20) * PERIOD for tick in ticks)


def test_the_default_rate_eases_after_ten_seconds():
    rates = [SECOND / choose_period(None, seconds * SECOND, 30_000) for seconds in [0, 9, 100, 3600, 10**6]]
    assert rates == pytest.approx([1000, 1000, 100, 100, 10])


@given(st.integers(10, 10**6), st.integers(1000, 10**8))
def test_a_long_run_costs_under_one_percent_however_dear_a_sample_is(seconds, cost):
    assert cost / choose_period(None, seconds * SECOND, cost) < 0.01


def test_a_chosen_rate_holds_unless_it_would_starve_the_program():
    assert choose_period(250, 10**5 * SECOND, 30_000) == SECOND / 250
    assert choose_period(10_000, 0, PERIOD) > 2 * PERIOD
