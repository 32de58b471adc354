"""What `--heap` reports, on programs whose allocations are known."""

import json
import math
import sys

import pytest
from harness import TRUTHPROF, Recording, assert_refused, eventually, interpreter
from test_page import table

import truthprof

MB = 1_000_000
FINE = "--heap-mean", "256KiB"


def amounts(recording, metric, *options):
    rows = recording.report("--metric", metric, *options)["rows"]
    return {row["function"]: row for row in rows if row["file"].endswith("app.py")}


def snapshot_with(path, metric, least):
    def look():
        profile = path.exists() and path.stat().st_size > 100 and truthprof.load(path)
        return profile and metric in profile.metrics and profile.total(metric) > least and profile

    return eventually(look)


def assert_holds(rows, truth):
    """Within three times the reported margin, which is six standard errors."""
    for function, size in truth.items():
        row = rows.get(function, {"inclusive": 0, "high": 0.5 * MB})
        assert row["inclusive"] == pytest.approx(size, abs=3 * (row["high"] - row["inclusive"]) + MB), function


def test_each_metric_counts_what_it_should_and_nested_allocators_once(lab, python):
    recording = lab.profile(
        """
        import ctypes, mmap
        libc, BYTE = ctypes.CDLL(None), b"x"
        libc.malloc.restype = libc.realloc.restype = ctypes.c_void_p
        def small(): return [BYTE * 367 for _ in range(100_000)]
        def medium(): return [BYTE * 3967 for _ in range(10_000)]
        def native(): return libc.realloc(ctypes.c_void_p(libc.malloc(10_000_000)), 30_000_000)
        def mapped():
            memory = mmap.mmap(-1, 10_000_000, mmap.MAP_PRIVATE)
            memory.resize(20_000_000)
            return memory
        def passing(): return len(BYTE * 100_000_000)
        kept = small(), medium(), native(), mapped()
        passing()
        """,
        *FINE,
        python=python,
    )
    held = {"small": 42 * MB, "medium": 41 * MB, "native": 30 * MB, "mapped": 20 * MB}
    assert_holds(amounts(recording, "live"), held | {"passing": 0})
    assert_holds(amounts(recording, "peak"), held | {"passing": 100 * MB})
    assert_holds(amounts(recording, "resident"), held | {"passing": 100 * MB, "native": 0, "mapped": 0})
    assert_holds(amounts(recording, "alloc"), {"small": 48 * MB, "native": 40 * MB, "passing": 100 * MB})
    heap = recording.report()["heap"]
    assert heap["resident"]["value"] == pytest.approx(heap["kernel_growth"], rel=0.25)


def test_the_audit_finds_the_intervals_sound(lab):
    (audit,) = json.loads(lab.truthprof("audit", "--heap", "--quick", "--json").stdout)["profilers"]
    assert {row["metric"] for row in audit["heap"]} == {"alloc", "live", "peak"}
    count, covered = (sum(row[name] for row in audit["heap"]) for name in ("estimates", "covered"))
    # The three metrics often share their samples, and so miss together.
    assert covered >= 0.95 * count - 5 * math.sqrt(3 * 0.05 * count)
    assert all(0.7 < row["width"] < 1.5 for row in audit["heap"])


def test_numpy_pandas_and_arrow_are_seen_and_untouched_pages_are_not_resident(lab):
    recording = lab.profile(
        """
        import numpy, pandas, pyarrow
        def untouched(): return numpy.zeros(100_000_000)
        def only_read(): return (array := numpy.zeros(10_000_000)), array.sum()
        def half_touched():
            array = numpy.zeros(20_000_000)
            array[:10_000_000] = 1
            return array
        def frame(): return pandas.DataFrame({"a": range(5_000_000)})
        def arrow(): return pyarrow.repeat(1.5, 8_000_000)
        kept = untouched(), only_read(), half_touched(), frame(), arrow()
        """,
        *FINE,
    )
    both = {"frame": 40 * MB, "arrow": 64 * MB}
    assert_holds(amounts(recording, "peak"), both | {"untouched": 800 * MB, "half_touched": 160 * MB})
    resident = {name: row["inclusive"] for name, row in amounts(recording, "resident").items()}
    truth = both | {"untouched": 0, "only_read": 0, "half_touched": 80 * MB}
    assert {name: resident.get(name, 0) for name in truth} == pytest.approx(truth, abs=8 * MB)  # Huge pages.
    assert "counting pages never touched" in recording.done.stderr


def test_a_mapping_that_is_given_back_in_part_shrinks(lab):
    recording = lab.profile(
        """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.mmap.restype, libc.mmap.argtypes = ctypes.c_long, [ctypes.c_long] * 6
        def maps(): return libc.mmap(0, 100 << 20, 3, 0x22, -1, 0)
        libc.munmap(ctypes.c_long(maps() + (20 << 20)), 70 << 20)
        """,
        *FINE,
    )
    assert [amounts(recording, metric)["maps"]["inclusive"] for metric in ("peak", "live")] == [100 << 20, 30 << 20]


def test_totals_agree_with_tracemalloc_and_memray(lab):
    source = """
        import json, sys, tracemalloc
        if "--traced" in sys.argv: tracemalloc.start()
        def build(): return [json.loads('{"id": %d, "tags": ["a", "b%d"]}' % (n, n)) for n in range(60_000)]
        def buffers(): return [bytearray(50_000) for _ in range(1000)]
        kept = build(), buffers()
        print(tracemalloc.get_traced_memory()[0])
        """
    recording = lab.profile(source, "--heap-mean", "64KiB")
    live = amounts(recording, "live")
    traced = int(lab.call(sys.executable, "app.py", "--traced").stdout)
    assert_holds(live, {"<module>": traced})
    lab.call(sys.executable, "-m", "memray", "run", "--trace-python-allocators", "-o", "out.bin", "app.py")
    import memray

    records = memray.FileReader(lab.folder / "out.bin").get_high_watermark_allocation_records()
    assert_holds(live, {"buffers": sum(r.size for r in records if "buffers" in str(r.stack_trace()))})


def test_leaks_and_churn_are_named_but_caches_and_start_up_are_not(lab):
    recording = lab.profile(
        """
        import collections, time
        def loads(): return [bytes(1000) for _ in range(30_000)]
        def leaks(): log.append(bytes(100_000))
        def caches(): recent.append(bytes(100_000))
        def churns(): [len(bytes(100_000)) for _ in range(20)]
        log, recent, table = [], collections.deque(maxlen=100), loads()
        for _ in range(500):
            leaks(), caches(), churns(), time.sleep(0.012)  # So that no stall of the machine fills a quarter.
        """,
        "--heap-mean",
        "128KiB",
    )
    heap = recording.report()["heap"]
    assert [line["function"] for line in heap["leaks"]] == ["leaks"]
    assert heap["churn"][0]["function"].startswith("churns")
    assert "Likely leaks" in recording.done.stderr


def test_any_moment_can_be_asked_for_even_while_it_records(lab):
    command = lab.run_command(
        """
        from work import ready
        def early(): return bytes(50_000_000)
        def late(): return bytes(80_000_000)
        kept = early()
        ready(), input()
        del kept
        kept = late()
        """,
        "--heap",
    )
    process = lab.start_until_ready(*command)
    snapshot = snapshot_with(lab.out, "live", 50 * MB)
    assert snapshot.focus("early").total("live") == pytest.approx(50 * MB, rel=0.02)
    moment = eventually(lambda: (now := truthprof.load(lab.out).elapsed) > snapshot.elapsed and now)
    process.communicate("\n")
    recording = Recording(lab.out)
    assert_holds(amounts(recording, "live"), {"early": 0, "late": 80 * MB})
    for metric in ("live", "peak"):
        assert_holds(amounts(recording, metric, "--to", moment), {"early": 50 * MB, "late": 0})
    instant = truthprof.load(lab.out).between(moment - 1e-5, moment).focus("early")
    assert [instant.total("live"), instant.total("alloc")] == pytest.approx([50 * MB, 0], rel=0.02)


@pytest.mark.parametrize("version", ["3.11", "3.13", "3.14t", "3.15"])
def test_collections_are_blamed_on_who_made_the_objects(lab, version):
    recording = lab.profile(
        """
        import gc, time
        from work import tell
        def builds():
            for number in range(50): kept.append([number, []])
        def triggers():
            return [[] for _ in range(60)]
        def texts(): return [str(number) * 20 for number in range(300_000)]
        def watch(phase, _): spent[0] += time.monotonic() * (1 if phase == "stop" else -1)
        kept, spent, untracked = [], [0], tuple(texts())
        gc.callbacks.append(watch)
        for turn in range(10_000):
            builds(), triggers()
            if turn % 2500 == 2499: gc.collect()
        tell(spent[0])
        """,
        "--heap-mean",
        "128KiB",
        python=interpreter(version),
    )
    report = recording.report("--metric", "gc-blame")
    assert amounts(recording, "gc-blame")["builds"]["inclusive"] > 0.8 * report["total"]
    assert report["total"] == pytest.approx(recording.told, rel=0.4)
    assert "Who made the garbage" in recording.done.stderr


def test_the_waits_for_the_recorder_are_not_the_programs_time(lab):
    recording = lab.profile(
        """
        import time
        from work import tell
        def allocates():
            for _ in range(10_000): b"x" * size
        size, began = 5000, time.monotonic()
        allocates()
        tell(time.monotonic() - began)
        """,
        *["--heap-mean", "1KiB", "--rate", "1000"],
    )
    assert amounts(recording, "alloc")["allocates"]["inclusive"] == pytest.approx(50 * MB, rel=0.1)
    assert recording.seconds().get("allocates", 0) < recording.told / 2


def test_labels_and_threads_select_allocations(lab):
    recording = lab.profile(
        """
        import threading, time, truthprof
        def work(size):
            with truthprof.label(size=size): kept.append(bytes(size))
            time.sleep(0.3)
        kept, thread = [], threading.Thread(target=work, args=[30_000_000], name="helper")
        thread.start(), work(50_000_000)
        """,
        *FINE,
    )
    assert_holds(amounts(recording, "live", "--label", "size=50000000"), {"work": 50 * MB})
    assert_holds(amounts(recording, "live", "--thread", "helper"), {"work": 30 * MB})
    assert "work (" in recording.output("export", "--metric", "peak")


def test_the_page_gives_the_same_intervals(lab, visit):
    source = "def small(): return [bytes(1000) for _ in range(20_000)]\nkept = small(), bytes(20_000_000)"
    recording = lab.profile(source, *FINE)
    recording.output("report", "--html", lab.folder / "page.html")
    page = visit(lab.folder / "page.html", "metric=live")
    row = amounts(recording, "live")["small"]
    assert table(page)["small"] == pytest.approx((row["inclusive"], row["low"], row["high"]), rel=0.005)
    assert "Heap at its peak" in page.content()


@pytest.mark.parametrize("version", ["3.14", "3.14t", "3.15"])
def test_attach_samples_a_running_process_again_and_again(lab, version):
    process = lab.target(
        """
        import collections, select, sys, threading
        from work import ready
        def grows(): kept.append(bytes(5_000_000))
        kept, gate = collections.deque(maxlen=2), threading.Event()
        threading.Thread(target=gate.wait).start()
        ready()
        while not select.select([sys.stdin], [], [], 0.01)[0]: grows()
        gate.set()
        """,
        interpreter(version),
    )
    for _ in range(2):
        command = TRUTHPROF, "attach", process.pid, "-o", lab.out, *FINE
        lab.out.unlink(missing_ok=True)
        recorder = lab.start(*command)
        snapshot_with(lab.out, "alloc", 30 * MB)
        assert_refused(lab.truthprof("attach", process.pid, "--heap"), "another truthprof")
        recorder.terminate()
        assert recorder.wait() == 0
        assert 4 * MB < amounts(Recording(lab.out), "live")["grows"]["inclusive"] < 16 * MB
    assert process.communicate("\n") == ("", "")


def test_what_cannot_be_done_is_said(lab):
    old = lab.target("from work import ready\nready(), input()", interpreter("3.13"))
    assert_refused(lab.truthprof("attach", old.pid, "--heap"), "needs CPython 3.14")
    lab.write("import time; time.sleep(0.2)")
    assert_refused(lab.truthprof("run", "--heap-mean", "12", "app.py"), "not a size")
    assert "was not sampled" in lab.truthprof("run", "--heap", "--", sys.executable, "-I", "app.py").stderr
    lab.environment |= {"CC": "no-such-compiler", "TRUTHPROF_CFLAGS": "-g", "XDG_CACHE_HOME": str(lab.folder)}
    assert_refused(lab.truthprof("run", "--heap", "-o", "none.tprof", "app.py"), "needs a C compiler")
    assert not list(lab.folder.glob("*none*"))
    assert lab.truthprof("run", "app.py").returncode == 0


def test_a_block_can_sample_its_own_heap_again_and_again(lab):
    done = lab.call(
        sys.executable,
        lab.write(
            """
            import truthprof
            before = bytes(50_000_000)
            for size in (20_000_000, 30_000_000):
                with truthprof.profile(heap=True) as recording:
                    kept = b"x" * size
                print(recording.result.total("live"))
            """
        ),
    )
    assert list(map(float, done.stdout.split())) == pytest.approx([20 * MB, 30 * MB], rel=0.1), done.stderr
