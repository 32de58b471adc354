"""Each export, as its real consumer reads it, and as truthprof reads it back."""

import csv
import json
import os
import pstats
import re
import sys
from pathlib import Path

import pytest
from harness import ROOT, SCRIPTS, Lab, Recording, assert_refused, need, program

VIEWERS = Path(os.environ.get("TRUTHPROF_VIEWERS", ROOT / ".viewers"))
FORMATS = ["folded", "speedscope", "pprof", "pstats", "callgrind", "firefox", "chrome", "csv"]
APP = """
import threading, time

def down(depth):
    return down(depth - 1) if depth else time.sleep(0.2)

def naps():
    down(30)

def spins():
    end = time.perf_counter() + 0.4
    while time.perf_counter() < end: pass

def both():
    naps()
    spins()

worker = threading.Thread(target=both, name="worker")
worker.start()
worker.join()
"""
IN_THE_WORKER = ["both", "naps", "down", "spins"]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("export"))
    yield lab.profile(APP)
    lab.close()


@pytest.fixture
def exported(recording, tmp_path):
    def export(format, *options):
        recording.output("export", "--format", format, "-o", tmp_path / format, *options)
        return tmp_path / format

    return export


def assert_same(recording, seconds, total=None, **tolerance):
    truth = recording.seconds()
    tolerance = tolerance or {"abs": 1e-3}
    assert [seconds[name] for name in IN_THE_WORKER] == pytest.approx(
        [truth[name] for name in IN_THE_WORKER], **tolerance
    )
    assert total is None or total == pytest.approx(recording.report()["total"], **tolerance)


def viewer(path):
    need((VIEWERS / path).exists(), f"{path}; run tools/install_viewers")
    return VIEWERS / path


@pytest.mark.parametrize("format", FORMATS[:5])
@pytest.mark.parametrize("metric", ["wall", "cpu"])
def test_read_back(recording, exported, format, metric):
    again, options = Recording(exported(format, "--metric", metric)), ["--unit", "us"] * (format == "folded")
    before, after = recording.report("--metric", metric), again.report(*options)
    assert (after["unit"], after["total"]) == ("seconds", pytest.approx(before["total"], abs=1e-5))
    assert again.seconds(*options)["both"] == pytest.approx(recording.seconds("--metric", metric)["both"], abs=1e-4)
    if format in ("speedscope", "pprof"):
        assert after["metric"] == metric
        assert again.seconds("--by", "thread") == pytest.approx(recording.seconds("--by", "thread", "--metric", metric))


def test_go_tool_pprof(lab, recording, exported):
    table = lab.call(program("go"), "tool", "pprof", "-top", "-unit=ms", exported("pprof")).stdout
    seconds = {name: float(ms) / 1000 for ms, name in re.findall(r"% +([\d.]+)ms +[\d.]+% +(.+)", table)}
    assert_same(recording, seconds, float(re.search(r"of ([\d.]+)ms total", table)[1]) / 1000)
    assert "<module>" in seconds


def test_pstats_and_gprof2dot(lab, recording, exported):
    stats = pstats.Stats(str(exported("pstats")))
    assert_same(recording, {key[2]: figures[3] for key, figures in stats.stats.items()}, stats.total_tt)
    stats.sort_stats("cumulative").print_stats().print_callers().print_callees()
    assert "spins" in lab.call(SCRIPTS / "gprof2dot", "-f", "pstats", exported("pstats")).stdout


def test_callgrind_annotate(lab, recording, exported):
    done = lab.call(program("callgrind_annotate"), "--inclusive=yes", "--auto=no", exported("callgrind"))
    rows = re.findall(r"^ *([\d,]+) \(.*?\) +(?:.*:)?(.+)$", done.stdout, re.MULTILINE)
    seconds = {name: int(nanoseconds.replace(",", "")) / 1e9 for nanoseconds, name in rows}
    assert_same(recording, seconds, seconds["PROGRAM TOTALS"])
    assert not done.stderr


def test_callgrind_annotate_counts_a_root_that_is_also_called(lab):
    Recording(lab.write("job 30\nmain;job 50\n", "in.folded")).output("export", "-o", lab.folder / "out.callgrind")
    done = lab.call(program("callgrind_annotate"), "--inclusive=yes", "--auto=no", "out.callgrind")
    assert re.search(r"^ *80 .*job$", done.stdout, re.MULTILINE), done.stdout


@pytest.mark.timed  # The tool gives its own daemon little time to start.
def test_the_firefox_profiler(lab, recording, exported, tmp_path_factory):
    command = [viewer("bin/node"), viewer("node_modules/.bin/profiler-cli")]
    lab.environment["PROFILER_CLI_SESSION_DIR"] = str(tmp_path_factory.mktemp("s"))  # A socket's path must be short.
    try:
        assert "Session started" in lab.call(*command, "load", exported("firefox")).stdout
        threads = [
            json.loads(lab.call(*command, "thread", "functions", "--thread", f"t-{n}", "--json").stdout) for n in (0, 1)
        ]
    finally:
        lab.call(*command, "stop")
    assert {thread["weightType"] for thread in threads} == {"tracing-ms"}
    functions = [function for thread in threads for function in thread["functions"]]
    seconds = {function["name"]: function["totalSamples"] / 1000 for function in functions}
    assert_same(recording, seconds, sum(function["selfSamples"] for function in functions) / 1000)


def test_chromes_developer_tools(lab, recording, exported):
    source = """
        const {analyzeTrace} = await import(process.argv[2]);
        const {Renderer} = (await analyzeTrace(process.argv[3])).parsedTrace.data;
        console.log(JSON.stringify([...Renderer.entryToNode].map(([event, node]) => [event.name, node.selfTime])));
    """
    engine = viewer("node_modules/@paulirish/trace_engine/analyze-trace.mjs")
    done = lab.call(viewer("bin/node"), lab.write(source, "read.mjs"), engine, exported("chrome"))
    assert done.returncode == 0, done.stderr
    own, truth = json.loads(done.stdout), recording.report()
    assert sum(time for _, time in own) / 1e6 == pytest.approx(truth["total"], abs=1e-3)
    for row in truth["rows"]:
        if row["function"] in IN_THE_WORKER:
            assert sum(time for name, time in own if name == row["function"]) / 1e6 == pytest.approx(
                row["self"], abs=1e-3
            )


@pytest.mark.parametrize("format", ["speedscope", "chrome"])
def test_speedscope_in_a_browser(recording, exported, format, browser):
    page_file = viewer("node_modules/speedscope/dist/release/index.html")
    page = browser.new_page()
    page.goto(page_file.as_uri())
    page.set_input_files("input[type=file]", exported(format, "--thread", "worker"))
    page.get_by_text("Sandwich").click()
    page.get_by_text("spins").wait_for()
    table = "\n".join(" ".join(row.split()) for row in page.locator("tr").all_inner_texts())
    seconds = dict.fromkeys(IN_THE_WORKER, 0)
    # speedscope has a row for each line of a function, with its total and its own time.
    for total, unit, name in re.findall(rf"^([\d.]+)(m?s) .*?\) ({'|'.join(IN_THE_WORKER)})\b", table, re.MULTILINE):
        seconds[name] += float(total) / (1000 if unit == "ms" else 1)
    assert_same(recording, seconds, abs=0.01)


def test_csv(recording, exported):
    with exported("csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert_same(
        recording, {row["function"]: float(row["inclusive"]) for row in rows}, sum(float(row["self"]) for row in rows)
    )
    assert all(float(row["low"]) <= float(row["inclusive"]) <= float(row["high"]) for row in rows)


def test_odd_names_and_deep_stacks_survive_every_format(lab):
    source = """
        import sys, time
        sys.setrecursionlimit(30_000)
        def down(depth):
            return down(depth - 1) if depth else odd()
        def odd():
            time.sleep(0.2)
        name = '=CMD("é字𝄞"); </script>\\n(1) \\udcff'
        odd.__code__ = odd.__code__.replace(co_qualname=name, co_filename="@\\udcfe.py")
        down(20_000)
    """
    recording = lab.profile(source, python=sys.executable)
    for format in FORMATS:
        recording.output("export", "--format", format, "-o", out := lab.folder / format)
        if format in FORMATS[:5]:
            report = Recording(out).report(*["--unit", "us"] * (format == "folded"))
            assert report["total"] == pytest.approx(recording.report()["total"], abs=1e-4)
            assert any("é字𝄞" in row["function"] and row["self"] > 0.1 for row in report["rows"])
        elif format == "csv":
            cells = [cell for row in csv.reader(out.read_text().splitlines()) for cell in row]
            assert not [cell for cell in cells if cell.startswith(("=", "@"))]
        else:
            assert "é字𝄞" in str(json.loads(out.read_bytes()))


def test_the_format_follows_the_name_and_the_input_is_never_overwritten(lab, recording):
    recording.output("export", "-o", out := lab.folder / "out.pprof")
    assert Recording(out).report()["trust"]["capture"] == "pprof"
    assert_refused(lab.truthprof("export", out, "-o", out), "would be lost")


@pytest.mark.parametrize(("name", "advice"), [("out.json", "--format"), ("out.svg", "report --html")])
def test_a_name_that_implies_no_one_format_is_refused(lab, name, advice):
    assert_refused(lab.truthprof("export", lab.write("main;work 3", "in.folded"), "-o", name), advice)
    assert not (lab.folder / name).exists()
