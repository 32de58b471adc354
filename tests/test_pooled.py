"""Reports, exports, the page and `diff` on pooled profiles: of real recordings, and of simulated fleets."""

import json
import re
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from click.testing import CliRunner
from harness import Lab, Recording
from made_up import made_up_window
from test_page import table

import truthprof
from truthprof.cli import truthprof as command_line
from truthprof.errors import TruthprofError
from truthprof.fleet.pool import Pool
from truthprof.formats.loading import load
from truthprof.formats.tprof.digests import write_digest
from truthprof.model.comparison import compare
from truthprof.model.profile import CELLS, Frame, Known, Profile, Provenance, Thread, rows_of
from truthprof.model.stacks import NO_STACK, Tree
from truthprof.model.tally import Tally
from truthprof.model.transforms import ignore, select_labels
from truthprof.model.vocabulary import Cause, Grouping, State
from truthprof.views.html import cells
from truthprof.views.html.report import render_report

SERVICE = """
import asyncio, threading, time
lock, kept = threading.Lock(), []

def hold():
    with lock:
        taken.set()
        time.sleep(0.3)

def suffer():
    taken.wait()
    with lock:
        pass

def tidy():
    time.sleep(60)

def hoard():
    kept.extend(bytearray(1 << 20) for _ in range(20))

async def block():
    for _ in range(3):
        await asyncio.sleep(0.02)
        time.sleep(0.03)

def main():
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    victims = [threading.Thread(target=suffer) for _ in range(3)]
    for victim in victims:
        victim.start()
    hold()
    hoard()
    asyncio.run(block())

taken = threading.Event()
"""
ROUND, SLOT, RATE = 10, 0.5, 100
SHARES = {"parse": 0.1, "render": 0.3, "store": 0.25, "log": 0.2, "hash": 0.1, "check": 0.045, "rare": 0.005}
RISEN = {name: 0.14 if name == "parse" else share * 0.86 / 0.9 for name, share in SHARES.items()}


def digest_of(profile, owners, owner, scale):
    pool = Pool()
    pool.add_profile(profile, owners, owner, np.full(len(owner), scale))
    return pool.digest(profile.elapsed, id=1, title="fleet", started=0.0, provenance=Provenance("fleet"))


def saved(digest, path):
    with path.open("wb") as file:
        write_digest(digest, file.fileno())
    return Recording(path)


def fleet(random, processes, shares=SHARES, busy=1.0, rounds=60, phase=20, whim=0.5, service=lambda process: "web"):
    """Each process is watched for one slot in each round. Its load and its mix of work change every `phase` s or so."""
    process, turn = np.divmod(np.arange(processes * rounds), rounds)
    stretch = np.cumsum((turn == 0) | (random.random(len(turn)) > np.exp(-ROUND / phase))) - 1
    mix = random.dirichlet(np.array(list(shares.values())) / whim**2 * 10, stretch[-1] + 1)[stretch]
    load = np.minimum(
        busy * (random.gamma(whim**-2, whim**2, stretch[-1] + 1)[stretch] if busy < 1 else 1 + 0 * turn), 1
    )
    counts = random.multinomial(round(SLOT * RATE), np.column_stack([mix * load[:, None], 1 - load]))
    turns, leaf = np.nonzero(counts)
    frames = [
        Frame("<module>", "/srv/venv/bin/gunicorn", line=8),
        Frame("serve", "/srv/site-packages/server.py", line=3),
    ]
    frames += [Frame(name, "/srv/app.py", "", 10 * n, 10 * n + 1) for n, name in enumerate(shares, 1)]
    frames.append(Frame("select", "/usr/lib/python3.13/selectors.py", line=400))
    tree = Tree()
    trunk = tree.child(tree.child(NO_STACK, 0), 1)
    stacks = np.array([tree.child(trunk, frame) for frame in range(2, len(frames))])
    wall, idle = counts[turns, leaf] / RATE, leaf == len(shares)
    samples = rows_of(
        {"wall": wall, "cpu": wall * ~idle},
        stack=stacks[leaf],
        observations=wall * RATE,
        state=idle * State.WAITING,
        cause=idle * Cause.POLL,
        cell=(2 * random.integers(CELLS // 2, size=len(turn)).repeat(2)[: len(turn)] + turn % 2)[turns],
        swing=np.full(len(leaf), (1 - SLOT / ROUND) ** 0.5),
    )
    units, threads = dict.fromkeys(samples.weights, "seconds"), (Thread(1, 1, "MainThread"),)
    profile = Profile("", rounds * ROUND, frames, tree.stacks(), threads, samples, units, Provenance(""), Known(True))
    return digest_of(profile, [{"service": service(n)} for n in range(processes)], process[turns], ROUND / SLOT)


def run(*arguments):
    return CliRunner().invoke(command_line, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A recording, as if it were a twentieth of the time of two hosts."""
    lab = Lab(tmp_path_factory.mktemp("pooled"))
    lab.write(SERVICE, "service.py")
    profile = load(
        lab.profile(
            "from service import *\nthreading.Thread(target=tidy, daemon=True).start()\nmain()", "--heap", "--rate", 500
        ).path
    )
    random, count = np.random.default_rng(0), len(profile.samples)
    samples = replace(profile.samples, cell=random.integers(CELLS, size=count), swing=np.full(count, 0.97))
    owners = [{"service": "web", "host": host} for host in "ab"]
    digest = digest_of(replace(profile, samples=samples), owners, random.integers(2, size=count), 20)
    return saved(digest, lab.folder / "pooled.tprof")


def test_the_first_screen_says_what_it_covers_and_names_holders(real):
    screen, report = real.output("report"), real.report()
    assert re.search(r"s of process time in a period of .* · 2 hosts ·", screen)
    assert not re.search(r"\blate\b|--rate|peak|nan|idle thread|once, for", screen)
    assert report["trust"]["late"] is None and report["trust"]["pooled"]
    assert report["process_time"] == pytest.approx(real.seconds("--by", "thread")["MainThread"])
    names = [finding["function"] for finding in report["findings"]]
    assert names[0] == "hold" and "tidy" not in names and "idle waiting folded" in screen
    assert re.search(r"Blocking the event loop.*\n.*sleeping +\S*service.py:\d+  block", screen)


def test_memory_is_reported_without_peaks_or_leaks(real):
    heap = real.report()["heap"]
    assert heap["peak"] is heap["leaks"] is None
    assert heap["holders"][0]["function"].startswith("hoard")
    assert re.search(r"Heap .* held on average.*\n.* hoard", real.output("report"))
    for metric in ("alloc", "live"):
        assert "hoard" in real.output("report", "--metric", metric)


def test_every_table_filter_and_export_works(real):
    for grouping in get_args(Grouping):
        assert re.search(r"\d% [±+]\d", real.output("report", "--by", grouping))
    for metric in real.report()["metrics"]:
        assert not re.search(r"\bnan\b", real.output("report", "--metric", metric))
    for options in (["--thread", "suffer"], ["--focus", "suffer"], ["--label", "host=a"], ["--hide", "hold"]):
        assert "suffer" in real.output("report", "--by", "function", "--limit", 0, *options)
        assert "period" in real.output("report", *options)
    with pytest.raises(TruthprofError, match="does not say when"):
        truthprof.load(real.path).between(1, 2)
    assert "hold" in str(truthprof.load(real.path))
    total = real.report()["total"]
    for format in ("speedscope", "pprof", "callgrind", "pstats", "firefox", "chrome", "csv"):
        real.output("export", "--format", format, "-o", path := real.path.with_suffix(f".{format}"))
        if format in ("speedscope", "pprof", "pstats"):
            assert truthprof.load(path).total() == pytest.approx(total, rel=1e-3)
    assert sum(seconds for _, seconds in real.folded()) == pytest.approx(total, rel=1e-3)


def test_an_idle_service_folds_and_its_launcher_is_not_the_users_code(tmp_path):
    made = saved(fleet(np.random.default_rng(0), 2, busy=0.02, rounds=2), tmp_path / "idle.tprof")
    screen = made.output("report")
    assert "40.0 s of process time in a period of 20.0 s" in screen and "Query a longer period" in screen
    assert "select" not in screen and "app.py" in screen
    assert made.report("--idle")["findings"][0]["function"] == "serve"


def test_a_day_long_profile_gives_a_small_page_with_the_same_totals(tmp_path, visit):
    day = made_up_window(0, 0, [{"service": "shop"}], samples=50_000, stacks=50_000, depth=12, elapsed=86_400)
    made = saved(day, tmp_path / "day.tprof")
    made.output("report", "--html")
    path = tmp_path / "day.html"
    assert path.stat().st_size < 5e6
    heaviest = visit(path).locator("#table tbody tr").first
    name = heaviest.locator("button").inner_text()
    assert float(heaviest.get_attribute("data-value")) == pytest.approx(made.seconds()[name], rel=1e-3)


def test_the_page_has_the_intervals_of_the_command_line(real, tmp_path, visit, monkeypatch):
    def assert_agrees(page, tally):
        shown = table(page)
        rows = [row for row in tally.rows("function") if row.file.endswith(("/app.py", "/service.py"))]
        for row in (rows := [row for row in rows if row.function != "<module>"]):
            assert shown[row.function] == pytest.approx(
                row.inclusive, abs=0.01 * (row.inclusive.high - row.inclusive.low)
            )
        assert rows

    digest = fleet(np.random.default_rng(0), 4, busy=0.2, rounds=6, service=lambda process: "ab"[process % 2])
    made, path = saved(digest, tmp_path / "fleet.tprof"), tmp_path / "fleet.html"
    made.output("report", "--html")
    profile = load(made.path)
    assert_agrees(page := visit(path), Tally(profile, "wall", fold_idle=True))
    assert not page.locator("#timeline").is_visible() and not page.locator("#range").is_visible()
    page.check("#idle")
    assert_agrees(page, Tally(profile, "wall"))
    page.select_option("#label", "service=a")
    assert_agrees(page, Tally(select_labels(profile, {"service": "a"}), "wall"))

    monkeypatch.setattr(cells, "_FEWEST_CELLS", 20)
    monkeypatch.setattr(cells, "_MOST_CELLS", 20)
    path.write_text(render_report(profile, "cpu"))
    assert_agrees(visit(path), Tally(profile, "cpu"))
    monkeypatch.undo()

    real.output("report", "--ignore", "importlib", "--html", path)
    page = visit(path)
    for metric in ("live", "lock-wait"):
        page.select_option("#metric", metric)
        assert_agrees(page, Tally(ignore(load(real.path), re.compile("importlib")), metric, fold_idle=True))


def changes(seed, sizes, shares, metric, **options):
    random = np.random.default_rng(seed)
    sides = ([fleet(random, size, own, **options).profile()] for size, own in zip(sizes, (SHARES, shares), strict=True))
    return compare(*sides, metric, "function").changes


@pytest.mark.parametrize("sizes", [(20, 20), (20, 2), (1, 20)])
@pytest.mark.parametrize(("metric", "busy"), [("wall", 1), ("cpu", 0.1)])
def test_identical_fleets_seldom_differ(sizes, metric, busy):
    assert sum(bool(changes(seed, sizes, SHARES, metric, busy=busy)) for seed in range(25)) <= 2


@pytest.mark.parametrize(("metric", "busy"), [("wall", 1), ("cpu", 0.1)])
def test_a_planted_regression_is_found(metric, busy):
    found = [changes(seed, (20, 20), RISEN, metric, busy=busy) for seed in range(20)]
    rises = [change.difference for each in found for change in each if change.frame.function == "parse"]
    assert len(rises) >= (20 if busy == 1 else 15)
    assert sum(low < 0.04 * busy < high for _, low, high in rises) >= 0.85 * len(rises)


def test_diff_is_per_second_of_the_chosen_processes(real, tmp_path, visit):
    random = np.random.default_rng(0)
    before = saved(
        fleet(random, 40, service=lambda process: "web" if process < 20 else "batch"), tmp_path / "a.tprof"
    ).path
    after = saved(fleet(random, 10, RISEN), tmp_path / "b.tprof").path
    result = json.loads(run("diff", before, after, "--label", "service=web", "--json").stdout)
    assert [result[side]["process_time"] for side in ("before", "after")] == pytest.approx([12_000, 6_000])
    assert result["changes"][0]["function"] == "parse" and result["changes"][0]["after"] == pytest.approx(
        0.14, abs=0.01
    )
    assert "per process-second" in result["notes"][0]
    done = run("diff", before, after, "--fail-above", 20, "--html", page := tmp_path / "diff.html")
    assert done.exit_code == 1 and "per process-second" in done.stdout
    assert "parse" in visit(page).inner_text("#changes")

    for options in (["--thread", "suffer"], ["--metric", "live"]):
        assert "no detectable change" in run("diff", real.path, real.path, *options).stdout
    with pytest.raises(TruthprofError, match="cannot compare a pooled profile"):
        run("diff", real.path, real.path.with_name("out.tprof"))
