"""`scale` finds the exponents, and names causes apart from their callers."""

import json
import random

import numpy as np
import pytest
from harness import assert_refused

from truthprof.model.growth import Amount, fit, mean_of

GROWING = """
    import sys, time

    def start_up(): time.sleep(0.03)
    def linear(n): time.sleep(n / 10_000)
    def hidden(n):
        seen = list(range(n * 9))
        return [wanted for wanted in range(n * 9) if wanted in seen]
    def pair(): pass
    def triple(): pass
    def nested(n):
        for _ in range(n // 20):
            for _ in range(n // 20):
                pair()
                for _ in range(n // 20): triple()
    def outer(n): hidden(n)

    n = int(sys.argv[1])
    start_up(), linear(n), outer(n), nested(n)
"""


@pytest.mark.timed
def test_a_quadratic_in_one_c_call_is_a_cause_and_its_caller_is_not(lab, visit):
    lab.write(GROWING)
    done = lab.truthprof("scale", "--sizes", "40,200,1000", "--runs", 2, "--json", "--html", "app.py", "{n}")
    assert done.returncode == 0, done.stderr
    found = {one["function"]: one for one in json.loads(done.stdout)["functions"] if one["file"].endswith("app.py")}
    verdicts = {"hidden": "work", "pair": "calls", "triple": "calls", "outer": "contains", "linear": None}
    assert {name: found[name]["verdict"] for name in verdicts} == verdicts
    assert not found["start_up"]["flagged"]
    assert "in seen" in found["hidden"]["hot_line"]["source"]
    assert found["pair"]["caller"]["line"] == 13
    assert found["pair"]["calls"]["values"] == [4, 100, 2500]
    assert [found[name]["calls"]["exponent"] for name in ("hidden", "pair", "triple")] == pytest.approx(
        [0, 2, 3], abs=0.1
    )
    for name, truth in [("linear", 1), ("hidden", 2)]:
        own = found[name]["self"]
        assert abs(own["exponent"] - truth) <= 2.5 * ((own["high"] or np.inf) - own["low"])
    page = visit(lab.folder / "scale.html")
    assert "in seen" in page.inner_text("main")
    assert page.locator("svg.plot").count() >= 5


def test_what_was_measured_is_shown_although_the_largest_size_fails(lab):
    lab.write("import sys\ndef f(): pass\nn = int(sys.argv[1])\nassert n < 99, 'too big'\nfor _ in range(n * n): f()")
    done = lab.truthprof("scale", "--sizes", "5,10,20,1e3", "--runs", 1, "--", "python3", "app.py", "{n}")
    assert_refused(done, "n = 1,000.* failed with status 1: AssertionError: too big")
    assert "400 times at n = 20" in done.stdout
    assert "calls, against n" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["1,2,3", "app.py"], "has no {n}"),
        (["1,2,2", "app.py", "{n}"], "3 to 50 different sizes"),
        (["1,-2,3", "app.py", "{n}"], "'-2' is not a whole number"),
        (["1,2,3", "--", "echo", "{n}"], "started no Python"),
    ],
)
def test_bad_input_is_refused(lab, arguments, cause):
    lab.write("")
    assert_refused(lab.truthprof("scale", "--sizes", *arguments), cause)


def test_intervals_cover_the_exponent_with_or_without_a_constant():
    chance, choose, sizes = np.random.default_rng(1), random.Random(1), [100, 300, 1000, 3000]
    covered, errors = 0, []
    for _ in range(200):
        exponent, constant = choose.choice([1, 1.5, 2, 3]), choose.choice([0, 0.01])
        means = [constant + (size / sizes[-1]) ** exponent for size in sizes]
        runs = [chance.poisson(mean * chance.lognormal(0, 0.08, 4) / 2e-4) * 2e-4 for mean in means]
        value, low, high = fit(sizes, [mean_of(values, 2e-4, 0.05) for values in runs]).exponent
        covered += low <= exponent <= high
        errors.append(abs(value - exponent))
    assert covered >= 186
    assert np.quantile(errors, 0.95) <= 0.15


def test_amounts_that_do_not_grow_set_no_upper_bound():
    growth = fit([10, 100, 1000], [Amount(1, 0.001, 0.05)] * 3)
    assert growth.exponent.value == 0
    assert growth.exponent.high == np.inf
