"""Where the audit spends its next run."""

from truthprof.experiments.audit.cases import CASES, Bias
from truthprof.experiments.audit.known import QUICK, Result, _next_step
from truthprof.experiments.audit.scoring import Score


def result(number, rounds, *biases):
    return Result(CASES[number], [None] * rounds, Score({}, list(biases), 0, {}))


def test_a_bias_that_rests_on_two_runs_of_one_case_gets_a_third():
    lucky = result(1, 2, Bias.DISTORTION)
    assert _next_step([result(0, 2), lucky], QUICK)[0] is lucky
    assert _next_step([result(0, 2, Bias.DISTORTION), lucky], QUICK) is None
    assert _next_step([result(0, 2), result(1, 3, Bias.DISTORTION)], QUICK) is None
