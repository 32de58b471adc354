"""`diff` on real recordings, and on simulated ones whose truth is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from harness import Recording, assert_refused

from truthprof.formats.draft import Draft, Metric, Paths
from truthprof.formats.source import Source
from truthprof.model.comparison import compare
from truthprof.model.profile import Frame

APP = """{}
import time
def steady():
    time.sleep(0.3)
def changing():
    time.sleep({})
def main():
    steady()
    changing()
main()
"""
THIRDS = {"main;a;burn": 3.3, "main;b;burn": 3.3, "main;c;burn": 3.3}


def record(lab, name, seconds, *options, padding=""):
    script = lab.write(APP.format(padding, seconds), f"{name}/app.py")
    lab.recorded(lab.truthprof("run", "-o", path := script.with_suffix(".tprof"), *options, script))
    return path


def test_a_real_change_is_named_although_its_code_has_moved(lab, visit):
    before, after = record(lab, "before", 0.2), record(lab, "after", 1.2, "--rate", 300, padding="#\n" * 40)
    for options, line in [([], 45), (["--by", "line"], 46)]:
        changes = json.loads(lab.truthprof("diff", before, after, "--json", *options).stdout)["changes"]
        assert "steady" not in [change["function"] for change in changes]
        assert changes[0]["line"] == line and changes[0]["low"] > 0.5
    done = lab.truthprof("diff", "--html", before.parent, after.parent, "--fail-above", 50)
    assert done.returncode == 1 and "above the limit of 50%" in done.stderr
    assert "changing" in done.stdout and "run-to-run noise is unknown" in done.stdout
    assert lab.truthprof("diff", before, after, "--fail-above", 5000).returncode == 0
    assert lab.truthprof("diff", after, before, "--fail-above", 0).returncode == 0
    page = visit(lab.folder / "diff.html")
    assert "changing" in page.inner_text("#changes")
    page.locator("#flame").hover(position={"x": 10, "y": 70})
    assert "Changed by +" in page.inner_text("#tip")


def test_rates_and_formats_make_no_difference(lab):
    for _ in range(4):  # Up to one comparison in twenty finds a change by chance. A bias would show every time.
        slow, fast = record(lab, "slow", 0.3, "--rate", 100), record(lab, "fast", 0.3)
        if "no detectable change" in (said := lab.truthprof("diff", slow, fast).stdout):
            break
    assert "no detectable change" in said
    Recording(fast).output("export", "-o", folded := lab.folder / "fast.folded")
    assert json.loads(lab.truthprof("diff", fast, folded, "--unit", "us", "--json").stdout)["changes"] == []
    assert_refused(done := lab.truthprof("diff", fast, folded), "cannot compare count with seconds")
    assert done.returncode == 2
    Recording(fast).output("export", "--metric", "cpu", "-o", cpu := lab.folder / "cpu.pprof")
    assert "measure different things: wall and cpu" in lab.truthprof("diff", slow, cpu).stdout


@pytest.mark.parametrize("sides", ["a1.f a2.f -- b1.f b2.f", "a1.f a2.f b1.f b2.f", "a?.f b?.f", "a1.f,a2.f b1.f,b2.f"])
def test_several_recordings_a_side(lab, sides):
    for name, count in [("a1", 1000), ("a2", 1010), ("b1", 2000), ("b2", 2020)]:
        lab.write(f"main;hot {count}\nmain;cold 1000\n", f"{name}.f")
    report = json.loads(lab.truthprof("diff", *sides.split(), "--json").stdout)
    assert report["noise_known"] and (report["changes"][0]["function"], report["changes"][0]["change"]) == ("hot", 1005)
    assert_refused(lab.truthprof("diff", "a1.f", "a2.f", "a1.f"), "put -- between")


def simulate(chance, seconds, speed=1.0, wobble=0.01, rate=1000):
    draft, paths = Draft(Source("simulated", b""), "test"), Paths()
    for stack in seconds:
        paths.add(draft.frames[Frame(name, "/app.py")] for name in stack.split(";"))
    counts = chance.poisson(np.array(list(seconds.values())) * rate * speed * chance.normal(1, wobble, len(seconds)))
    return draft.finish(*paths.intern(), {"wall": Metric("seconds", counts / rate)}, observations=counts)


def causes(before, after):
    return [change.frame.function for change in compare(before, after, None, "function").changes]


@pytest.mark.parametrize("runs", [1, 2, 5])
def test_many_functions_raise_few_false_alarms(runs):
    chance, shape = np.random.default_rng(runs), {f"main;f{n % 20};g{n}": 2 / (n + 1) for n in range(300)}

    def side():
        return [simulate(chance, shape, speed=chance.normal(1, 0.05)) for _ in range(runs)]

    assert sum(bool(causes(side(), side())) for _ in range(100)) <= 10


def test_what_a_lower_rate_has_missed_is_not_new():
    chance, shape = np.random.default_rng(4), {"main;long": 1} | {f"main;brief{n}": 0.025 for n in range(12)}
    pairs = ([[simulate(chance, shape, rate=rate)] for rate in (50, 1000)] for _ in range(100))
    assert sum(bool(causes(*pair)) for pair in pairs) <= 10


def test_a_slowdown_is_found_and_named_once_on_a_machine_that_drifts():
    chance, slower = np.random.default_rng(1), THIRDS | {"main;b;burn": 3.3 * 1.15}
    found = [causes([simulate(chance, THIRDS)], [simulate(chance, slower, chance.normal(1, 0.03))]) for _ in range(100)]
    assert found.count(["b"]) >= 80


def test_what_grows_to_be_the_whole_run_is_not_put_down_to_the_machine():
    chance = np.random.default_rng(3)
    for _ in range(20):
        before, after = (simulate(chance, {"main;a": seconds, "start": 0.012}) for seconds in (0.03, 0.6))
        assert "a" in causes([before], [after])


def test_what_was_unread_is_not_put_down_to_the_machine():
    chance = np.random.default_rng(5)
    before, after = simulate(chance, {"main;a": 0.3, "[unread]": 0.2}), simulate(chance, {"main;a": 0.3, "main;b": 1.2})
    before = replace(before, samples=replace(before.samples, doubt=np.array([0, 1.0])))
    result = compare([before], [after], None, "function")
    assert result.overall is None and "could belong to any code" in result.notes[0]


def test_a_slower_machine_is_told_from_a_change_in_share():
    chance = np.random.default_rng(2)
    before = [simulate(chance, THIRDS) for _ in range(3)]
    result = compare(before[:1], [simulate(chance, THIRDS, speed=1.5)], None, "function")
    assert result.changes == [] and result.overall == pytest.approx(1.5, abs=0.1) and result.worst_rise() == 0
    assert causes(before[:1], [simulate(chance, THIRDS | {"main;a;burn": 6.6}, speed=1.5)]) == ["a"]
    # Repeated runs show that it is no accident.
    assert compare(before, [simulate(chance, THIRDS, 1.5) for _ in range(3)], None, "function").worst_rise() > 0.4


@pytest.mark.parametrize("factor", [0.1, 2])
def test_a_program_of_one_function(factor):
    chance = np.random.default_rng(3)
    before, after = (simulate(chance, {"start": 0.02, "main;only": 2 * scale}) for scale in (1, factor))
    assert causes([before], [after]) == ["only"]


def test_noise_between_runs_is_allowed_for():
    chance = np.random.default_rng(4)
    pairs = [[[simulate(chance, THIRDS, wobble=0.2) for _ in range(5)] for _ in "ab"] for _ in range(100)]
    assert sum(bool(causes(*pair)) for pair in pairs) <= 10


def test_renamed_scripts_new_code_and_own_time():
    chance = np.random.default_rng(5)
    before = simulate(chance, {"main;a": 1, "main;a;b": 3, "main;c": 3})
    after = simulate(chance, {"main;a": 3, "main;a;b": 1, "main;c": 3, "main;new": 0.5})
    after = replace(after, frames=tuple(frame._replace(file="/copy/fixed.py") for frame in after.frames))
    changes = compare([before], [after], None, "function").changes
    assert {c.frame.function: round(c.difference.value * 2) / 2 for c in changes} == {"a": 2, "b": -2, "new": 0.5}
