"""Files that the real tools write here and now, read back against the program's own clock."""

import gzip
import json
import pstats
import re
import sys

import pytest
from harness import VERSIONS, Recording, assert_refused, interpreter, program

APP = """
import json, time

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(1000): pass

def one():
    spin(0.4)

def two():
    spin(0.8)

spent = {}
for function in (one, two):
    start = time.perf_counter()
    function()
    spent[function.__name__] = time.perf_counter() - start
json.dump(spent, open("spent.json", "w"))
"""
SAMPLER = "3.15 -m profiling.sampling run"
#: The command, and what its file says: the format, the unit and whether paths were seen.
TOOLS = {
    "py-spy record --idle -f raw --threads -s -o out.json -- python": ("folded stacks", "count", "seen"),
    "py-spy record --idle -f speedscope -o out.json -- python": ("speedscope", "seconds", "seen"),
    "austin -o out.json 3.13": ("folded stacks", "seconds", "seen"),
    "austin --full -o out.json 3.13": ("folded stacks", "seconds", "seen"),
    f"{SAMPLER} --collapsed -o out.json": ("folded stacks", "count", "seen"),
    f"{SAMPLER} --pstats -o out.json": ("pstats", "seconds", "estimated"),
    "python -m cProfile -o out.json": ("pstats", "seconds", "estimated"),
    "yappi -c wall -o out.json": ("pstats", "seconds", "estimated"),
    "yappi -c wall -f callgrind -o out.json": ("callgrind", "seconds", "estimated"),
    "pyinstrument -r json -o out.json": ("pyinstrument", "seconds", "seen"),
    "pyinstrument -r speedscope -o out.json": ("speedscope", "seconds", "seen"),
    "scalene run --cpu-only -o out.json": ("Scalene", "seconds", "estimated"),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_python_profilers_file(lab, tool):
    format, unit, paths = TOOLS[tool]
    command = [interpreter(word) if word in VERSIONS else word for word in tool.split()]
    for _ in range(8):  # Austin often fails to find a Python that is still starting.
        if lab.call(*command, lab.write(APP)).returncode == 0 and (lab.folder / "spent.json").exists():
            break
    recording, truth = Recording(lab.folder / "out.json"), json.loads((lab.folder / "spent.json").read_text())
    report, seen = recording.report(), recording.seconds()
    assert (report["trust"]["capture"], report["unit"], report["trust"]["paths"]) == (format, unit, paths)
    # The slowest of them takes 120 samples, for which five standard errors are 0.22.
    share = 1 / 3 if format == "Scalene" else truth["one"] / sum(truth.values())  # It alone goes by CPU time.
    assert seen["one"] / (seen["one"] + seen["two"]) == pytest.approx(share, abs=0.22)
    assert seen["spin"] == pytest.approx(seen["one"] + seen["two"], rel=0.1)
    if unit == "seconds":  # A wrong unit would be off by a thousand. A busy machine makes samplers miss some time.
        assert 0.2 < seen["spin"] / sum(truth.values()) < 2
    assert {(row["low"], row["high"]) for row in report["rows"]} == {(None, None)}
    assert report["trust"]["late"] is report["trust"]["kernel_gap"] is report["findings"][0]["states"] is None
    screen = recording.output("report")
    assert "±" not in screen
    assert ("Call paths are estimates" in screen) == (paths == "estimated")

    packed = lab.folder / "packed"
    packed.write_bytes(gzip.compress(recording.path.read_bytes()))
    assert Recording(packed).report() == report


def test_time_that_a_callgrind_file_has_only_in_its_calls_is_kept(lab):
    """As yappi leaves out built-in functions."""
    file = lab.write("events: Ir\nfn=main\n1 10\ncfn=work\ncalls=1 0\n2 90\nfn=work\n5 60\n", "out")
    assert Recording(file).seconds() == pytest.approx({"main": 100, "work": 90, "[callees that the file lacks]": 30})


def test_scalenes_stacks_weigh_by_their_time_and_not_by_their_count(lab):
    seen = {"few": {"count": 1, "cpu_samples": 0.75}, "many": {"count": 9, "cpu_samples": 0.25}}
    stacks = [[[f"a.py {caller}:9;", "a.py f:3;"], figures] for caller, figures in seen.items()]
    module = {"lines": [{"lineno": 3, "line": "work()", "n_cpu_percent_python": 100}]}
    file = lab.write(json.dumps({"elapsed_time_sec": 4, "files": {"a.py": module}, "stacks": stacks}), "out.json")
    assert Recording(file).seconds() == pytest.approx({"f": 4, "few": 3, "many": 1})


def test_pstats_figures_are_kept(lab):
    source = "import argparse, json, difflib\nfor _ in range(300): json.dumps([[1] * 50] * 20, indent=1)"
    lab.call(sys.executable, "-m", "cProfile", "-o", "out", lab.write(source))
    theirs, recording = pstats.Stats(str(lab.folder / "out")), Recording(lab.folder / "out")
    for metric, field in [("time", 2), ("calls", 1)]:
        rows = recording.report("--metric", metric)["rows"]
        ours = {(row["file"] or "~", row["line"], row["function"]): row["self"] for row in rows if row["self"]}
        assert ours == pytest.approx({key: figures[field] for key, figures in theirs.stats.items() if figures[field]})
    ours = {(row["file"] or "~", row["line"], row["function"]): row["inclusive"] for row in recording.report()["rows"]}
    for key, figures in theirs.stats.items():
        assert ours.get(key, 0) == pytest.approx(min(figures[3], theirs.total_tt), rel=0.05)


def test_time_that_cprofile_drops_from_its_table_stays_with_the_caller(lab):
    source = """
        def caller():
            for _ in range(20): exec("for _ in range(200_000): pass")
        caller()
    """
    lab.call(sys.executable, "-m", "cProfile", "-o", "out", lab.write(source))
    theirs = pstats.Stats(str(lab.folder / "out"))
    cumulative = next(figures[3] for key, figures in theirs.stats.items() if key[2] == "caller")
    assert theirs.total_tt < cumulative / 2  # Its entries for code of one name overwrite each other.
    assert Recording(lab.folder / "out").seconds()["caller"] == pytest.approx(cumulative, rel=0.05)


@pytest.mark.parametrize("options", [[], ["--dump-instr=yes", "--collect-jumps=yes", "--cache-sim=yes"]])
def test_valgrinds_callgrind(lab, options):
    source = """
        int leaf(int n) { int s = 0; while (n--) s += n; return s; }
        int a(void) { return leaf(100000); }
        int main(void) { return 0 * (a() + leaf(300000)); }
    """
    assert lab.call(program("gcc"), "-g", "-O0", "-o", "app", lab.write(source, "app.c")).returncode == 0
    lab.call(program("valgrind"), "--tool=callgrind", "--callgrind-out-file=out", *options, "./app")
    recording, text = Recording(lab.folder / "out"), (lab.folder / "out").read_text()
    events, totals = (re.search(f"^{key}: (.*)", text, re.MULTILINE)[1].split() for key in ("events", "totals"))
    for event, total in zip(events, totals, strict=False):
        assert recording.report("--metric", event)["total"] == pytest.approx(int(total))
    instructions = recording.seconds()
    assert instructions["a"] / instructions["main"] == pytest.approx(0.25, abs=0.001)
    assert recording.report("--by", "line")["rows"][0]["line"] == 1


@pytest.mark.parametrize(
    ("record", "script"),
    [(["-g"], []), ([], ["--header"]), (["-g"], ["-F", "+pid,+srcline"]), (["-e", "page-faults", "--sample-cpu"], [])],
)
def test_perf_script(lab, record, script):
    source = """
        volatile long n;
        void one(void) { for (n = 0; n < 30000000; n++); }
        int main(void) { one(); }
    """
    lab.call(program("gcc"), "-g", "-O0", "-o", "my app", lab.write(source, "app.c"))
    done = lab.call(
        program("perf"), "record", "-o", "perf.data", "-N", "-e", "cpu-clock:u", "-F", "2000", *record, "./my app"
    )
    assert done.returncode == 0, done.stderr
    lab.out.write_text(lab.call("perf", "script", "-i", "perf.data", *script).stdout)
    periods = [
        line.split() for line in lab.call("perf", "script", "-i", "perf.data", "-F", "period,event").stdout.splitlines()
    ]
    clock = [int(period) for period, event in periods if event.startswith("cpu-clock")]
    report = Recording(lab.out).report("--metric", "cpu")
    assert (report["total"], report["trust"]["samples"]) == (pytest.approx(sum(clock) / 1e9), len(clock))
    assert report["rows"][0]["function"] == "one"
    assert ("page-faults" in report["metrics"]) == ("page-faults" in record)
    assert 0 < Recording(lab.out).report("--metric", "cpu", "--to", report["elapsed"] / 2)["total"] < report["total"]


def test_perf_script_of_a_processor_trace_and_of_python_trampolines(lab):
    lab.out.write_text(
        "python 7/8 [001] 5.000100: 1 branches:u: 55d1 f+0x1 (/bin/a) => 55e0 g+0x0 (/bin/a)\n"
        "python 7/8 [001] 5.000200: 900 cycles:u:\n"
        "\t7f00 operator()(int) const+0x9 (/lib/my (deleted))\n"
        "\t7f10 py::A.work:/srv/my app.py+0x6 (/tmp/perf-7.map)\n\n"
    )
    recording = Recording(lab.out)
    assert recording.output("export", "--metric", "branches:u") == "f (/bin/a:0) 1\n"
    assert recording.seconds("--metric", "cycles:u") == {"A.work": 900, "operator()(int) const": 900}


def test_a_pprof_file_from_go(lab):
    source = """
        package main
        import ("os"; "runtime/pprof"; "time")
        func inlined(n int) int { return n * n % 7 }
        func spin() (s int) { for end := time.Now().Add(time.Second / 2); time.Now().Before(end); { for i := 0; i < 9999; i++ { s += inlined(i) } }; return }
        func main() { f, _ := os.Create("out"); pprof.StartCPUProfile(f); spin(); pprof.StopCPUProfile() }
    """  # noqa: E501
    done = lab.call(program("go"), "run", lab.write(source, "app.go"))
    assert done.returncode == 0, done.stderr
    table = lab.call("go", "tool", "pprof", "-top", "-unit=ms", "-nodefraction=0", "out").stdout
    theirs = {name: int(ms) / 1000 for ms, name in re.findall(r"% +(\d+)ms +[\d.]+% +(\S+)", table)}
    recording = Recording(lab.folder / "out")
    assert recording.seconds() == pytest.approx(theirs)
    assert "main.spin" in theirs
    assert recording.report()["trust"]["samples"] == round(100 * recording.report()["total"])


def test_what_a_file_cannot_say_is_not_guessed(lab):
    lab.out.write_text("main;one 100\nmain;two 200\n")
    report = Recording(lab.out).report()
    assert (report["unit"], report["total"], report["elapsed"], report["trust"]["samples"]) == (
        "count",
        300,
        None,
        None,
    )
    assert Recording(lab.out).seconds("--unit", "10ms") == pytest.approx({"main": 3, "one": 1, "two": 2})
    assert_refused(lab.truthprof("report", lab.out, "--from", "1"), "does not say when")
    assert_refused(lab.truthprof("report", lab.out, "--metric", "cpu"), "no cpu metric, only count")
    assert_refused(lab.truthprof("report", lab.out, "--unit", "parsec"), "not a time or a size")
    assert_refused(lab.truthprof("export", lab.out, "-o", "out.pstats"), "only times.*--unit")
    assert not (lab.folder / "out.pstats").exists()


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbfmain;one 1\r\nmain;two 2\r\n",
        b"main;one 1\rmain;two 2\r",
        b"# From staging\n\nmain;one\t1 \n  main;two 1.5\nmain; two   0.5",
    ],
)
def test_folded_stacks_as_people_save_them(lab, text):
    lab.out.write_bytes(text)
    assert Recording(lab.out).seconds() == {"main": 3, "one": 1, "two": 2}


def test_names_read_from_torn_memory(lab):
    lab.out.write_bytes(b"P1;T0:1;app.py:main:3;app.py:work:9 5\nP1;T0:1;app.py:main:3;\x00\x01\xff:\x00:0 1\n")
    assert Recording(lab.out).seconds()["main"] == 6


def test_a_pipe_can_be_read(lab):
    assert lab.truthprof("export", "/dev/stdin", input="a;b 1\na;b 2\n").stdout == "a;b 3\n"
