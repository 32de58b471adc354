"""What `report` and `export` make of one recording."""

import json
import os
import re
import sys

import pytest
from exports import assert_every_export_agrees
from harness import TRUTHPROF, Lab, Recording, assert_refused

MARGIN = r"(?:±[\d.]+|\+[\d.]+ -[\d.]+)"
SHOP = """
    import fractions, threading, time, work
    def add_up(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            sum(fractions.Fraction(1, n) for n in range(1, 60))
    def fetch():
        time.sleep(0.3)
    for index in range(8):
        threading.Thread(target=threading.Event().wait, name=f"pool-{index}", daemon=True).start()
    work.timed(fetch)
    work.timed(add_up, 0.7)
    work.tell(work.spent)
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("shop"))
    yield lab.profile(SHOP)
    lab.close()


def test_the_first_screen(shop):
    screen = shop.done.stderr
    assert re.search(r"app\.py +[\d.]+ s wall · \d+ ms CPU", screen)
    check = "CPU (agrees with|corrected by) the kernel"
    assert re.search(rf"[\d,]+ samples · \d+ unread · [\d.]+% late.* · {check}.*% .*cost", screen)
    assert re.search(rf"\n1 +\d+% {MARGIN} +.*app\.py:5 +sum\(fractions.*\n.* in +fractions\.py:\d+", screen)
    assert re.search(rf"\n2 +\d+% {MARGIN} +sleeping +app\.py:7 +time\.sleep\(0\.3\)", screen)
    assert "8 idle threads folded" in screen
    assert all(line == line.rstrip() for line in screen.splitlines())


def test_json_has_the_documented_shape(shop):
    report = shop.report()
    assert (report["metric"], report["unit"]) == ("wall", "seconds")
    assert {"samples", "unread", "late", "kernel_gap", "cost", "too_few"} <= set(report["trust"])
    assert sum(row["self"] for row in report["rows"]) == pytest.approx(report["total"])
    for row in report["rows"]:
        assert list(row) == ["function", "file", "line", "self", "inclusive", "low", "high"]
        assert row["low"] <= row["inclusive"] <= row["high"]
        assert row["self"] <= row["inclusive"] * 1.000001
    assert "add_up.<locals>.<genexpr>" in shop.seconds()


@pytest.mark.parametrize("grouping", ["function", "line", "stack", "thread"])
def test_every_grouping_shares_out_the_same_total(shop, grouping):
    report = shop.report("--by", grouping, "--metric", "cpu")
    assert sum(row["self"] for row in report["rows"]) == pytest.approx(shop.report("--metric", "cpu")["total"])
    assert len(shop.report("--by", grouping, "--limit", 2)["rows"]) == 2
    table = shop.output("report", "--by", grouping, "--limit", 0, "--idle")
    assert len(re.findall(f"% {MARGIN}", table)) == len(shop.report("--by", grouping, "--limit", 0)["rows"])


def test_sleep_is_wall_time_and_not_cpu_time(shop):
    shop.assert_matches(shop.told)
    assert shop.seconds("--metric", "cpu").get("fetch", 0) < 0.01


def test_filters(shop):
    whole = shop.seconds()
    assert shop.report("--focus", "add_up")["total"] == pytest.approx(whole["add_up"])
    assert shop.report("--ignore", "add_up")["total"] == pytest.approx(shop.report()["total"] - whole["add_up"])
    hidden = shop.report("--hide", r"fractions\.py")
    assert hidden["total"] == pytest.approx(shop.report()["total"])
    assert not any("fractions" in row["file"] for row in hidden["rows"])
    assert list(shop.seconds("--by", "thread", "--thread", "pool-3")) == ["pool-3"]


def test_time_ranges_split_the_total(shop):
    middle = shop.report()["elapsed"] - 0.4
    before, after = shop.report("--to", middle), shop.report("--from", middle)
    assert before["total"] + after["total"] == pytest.approx(shop.report()["total"])
    assert "fetch" not in {row["function"] for row in after["rows"]}


def test_folded_stacks_leave_no_thread_out(shop):
    stacks = shop.folded()
    assert sum(seconds for _, seconds in stacks) == pytest.approx(shop.report()["total"], abs=1e-5)
    assert sum(seconds for stack, seconds in stacks if "Event.wait" in ";".join(stack)) > 8 * 0.99
    assert all(re.fullmatch(r"\S+ \(.+:\d+\)|\[.+\]", frame) for stack, _ in stacks for frame in stack)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--focus", "("], "not a regular expression"),
        (["--focus", "no_such_function"], "passes the filters"),
        (["--thread", "nobody"], "passes the filters"),
        (["--from", "99"], "passes the filters"),
        (["--from", "nan"], "not a number"),
        (["--limit", "-1"], "--limit"),
    ],
)
def test_bad_options(lab, shop, options, cause):
    assert_refused(lab.truthprof("report", shop.path, *options), cause)


def test_a_reader_that_leaves_early_causes_no_complaint(lab, shop):
    for command in ["export", "report --by stack --limit 0", "report --json"]:
        assert lab.call("sh", "-c", f"{TRUTHPROF} {command} {shop.path} | true").stderr == ""


def test_reading_needs_nothing_from_linux(lab, shop):
    script = """
        import sys
        from truthprof.cli import truthprof
        for command in ["report", "export"]:
            truthprof([command, sys.argv[1]], standalone_mode=False)
        sys.exit(any(name.startswith(("truthprof.target", "truthprof.record.kernel")) for name in sys.modules))
    """
    assert lab.call(sys.executable, lab.write(script), shop.path).returncode == 0


ODD_NAMES = ["café", "функция", "函数", "𠮷😀", "</script>\"'&", "a;b c", "two\nlines", "\x1b[2J[red]", "<lambda>"]


def test_odd_names_stay_text(lab, python):
    folder = os.fsdecode(b"not-utf8-\xff")
    source = f"""
        import threading, time
        def nap(): time.sleep(0.1)
        for name in {ODD_NAMES!r}:
            nap.__code__ = nap.__code__.replace(co_qualname=name)
            thread = threading.Thread(target=nap, name=name)
            thread.start(); thread.join()
    """
    recording = lab.recorded(lab.truthprof("run", "-o", lab.out, "--", python, lab.write(source, f"{folder}/é.py")))
    rows = [row for row in recording.report()["rows"] if row["function"] in ODD_NAMES]
    assert {row["file"] for row in rows} == {f"{lab.folder}/{folder}/é.py"}
    assert len(rows) == len(ODD_NAMES)
    assert set(ODD_NAMES) <= set(recording.seconds("--by", "thread"))
    assert sum(seconds for _, seconds in recording.folded()) == pytest.approx(recording.report()["total"], abs=1e-5)
    assert {"函数", "a\\x3bb c", "two\\nlines"} <= {names[-1] for names, _ in recording.call_chains()}
    assert "\x1b" not in recording.done.stderr + recording.output("report", "--by", "stack")


def test_odd_names_of_threads_and_files_survive_the_formats_that_hold_them(lab):
    source = f"""
        import threading, time
        def nap(): time.sleep(0.03)
        for name in {ODD_NAMES!r}:
            nap.__code__ = nap.__code__.replace(co_filename=f"/{{name}}.py")
            thread = threading.Thread(target=nap, name=name)
            thread.start(); thread.join()
    """
    recording = lab.profile(source)
    assert_every_export_agrees(recording, ["nap"])
    for format in ["speedscope", "pprof"]:
        assert set(ODD_NAMES) <= Recording(lab.folder / format).seconds("--by", "thread").keys()
    for format in ["folded", "speedscope", "pprof", "pstats", "callgrind"]:
        assert {f"/{name}.py" for name in ODD_NAMES[:5]} <= Recording(lab.folder / format).seconds(key="file").keys()
    for format in ["firefox", "chrome"]:
        text = str(json.loads((lab.folder / format).read_bytes()))
        assert all(repr(name) in text and repr(f"/{name}.py") in text for name in ODD_NAMES)


def test_odd_names_under_an_ascii_locale(lab):
    lab.profile("import time\ndef 函数(): time.sleep(0.2)\n函数()")
    lab.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    for options in [[], ["--by", "function"]]:
        assert r"\u51fd\u6570" in lab.truthprof("report", lab.out, *options).stdout
    assert "函数" in {row["function"] for row in json.loads(lab.truthprof("report", lab.out, "--json").stdout)["rows"]}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffimport time\r\n\r\ntime.sleep(0.2)  # é\r\n".encode(),
        "# coding: latin-1\nimport time\ntime.sleep(0.2)  # é".encode("latin-1"),
        "import time\n\x0c# \u2028\ntime.sleep(0.2)  # é".encode(),
    ],
    ids=["Windows", "Latin-1", "form feed"],
)
def test_source_is_read_as_python_reads_it(lab, saved):
    (lab.folder / "app.py").write_bytes(saved)
    recording = lab.recorded(lab.truthprof("run", "-o", lab.out, "app.py"))
    (lab.folder / "app.py").unlink()
    assert recording.report()["findings"][0]["source"] == "time.sleep(0.2)  # é"
