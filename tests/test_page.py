"""Drives the HTML report in Chromium, with the network off."""

import re
from urllib.parse import parse_qs

import pytest
from harness import Lab, Recording, assert_refused

from truthprof.formats.loading import load
from truthprof.views.html import cells
from truthprof.views.html.report import render_report

APP = """
import json, threading, time, truthprof
from concurrent.futures import ThreadPoolExecutor

def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end: pass

def early():
    ñ = "日本語"; return [spin(0.3), time.sleep(0.1)]  # the comment of early

def late():
    end = time.perf_counter() + 0.4
    while time.perf_counter() < end:
        json.loads(json.dumps({"a": [1] * 50}, indent=1))
    spin(0.1)

def rare():
    time.sleep(0.008)

for number in range(5):
    threading.Thread(target=threading.Event().wait, name=f"sleeper-{number}", daemon=True).start()
with truthprof.label(phase="one"):
    early()
rare()
with ThreadPoolExecutor(3, "pool") as pool:
    list(pool.map(lambda _: time.sleep(0.05), range(3)))
late()
"""
ODD = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "<!--", "\"'&amp;{{7*7}}", "\x1b[31mred"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("page"))
    recording = lab.profile(APP, "--rate", 1000, "--html")
    recording.page = lab.out.with_suffix(".html")
    return recording


def table(page):
    """By name, the inclusive amount and its bounds."""
    while page.locator("#more").is_visible():
        page.click("#more")
    script = "rows => rows.map(row => [row.querySelector('button').textContent, row.dataset.value, row.dataset.low, row.dataset.high])"  # noqa: E501
    rows = page.eval_on_selector_all("#table tbody tr", script)
    return {name: tuple(map(float, figures)) for name, *figures in reversed(rows)}


def view(page):
    return {name: value for name, (value,) in parse_qs(page.url.partition("#")[2]).items()}


def hover(page, part, row):
    box = page.locator("#flame")
    box.hover(position={"x": part * box.bounding_box()["width"], "y": 20 * row + 10})
    return page.inner_text("#tip")


def find_box(page, name):
    """Walks the graph with the arrow keys, a row at a time."""
    page.focus("#flame")
    for _ in range(8):
        for direction in ["ArrowLeft", "ArrowRight"]:
            before = None
            while before != (before := (page.inner_text("#tip"), page.locator("#tip").bounding_box())):
                page.keyboard.press(direction)
                if page.inner_text("#tip").split("\n")[0] == name:
                    return page.inner_text("#tip")
        while page.inner_text("#tip") == (page.keyboard.press("ArrowDown") or page.inner_text("#tip")):
            page.keyboard.press("ArrowLeft")
    raise AssertionError(name)


def test_the_findings_and_the_trust_line_come_first(made, visit):
    page = visit(made.page)
    text = page.inner_text("main")
    assert text.index("samples ·") < text.index("app.py:6") < text.index("Flame graph")
    assert "5 idle threads folded" in text
    page.select_option("#metric", "cpu")
    assert "of CPU time" in page.inner_text("header:visible")


@pytest.mark.parametrize(
    ("state", "options"),
    [
        ("", []),
        ("metric=cpu", ["--metric", "cpu"]),
        pytest.param("from=0.2&to=0.8", ["--from", 0.2, "--to", 0.8], marks=pytest.mark.timed),
        ("label=phase%3Done", ["--label", "phase=one"]),
    ],
)
def test_the_page_agrees_with_the_command_line(made, visit, state, options):
    made.output("report", "--thread", "MainThread", "--idle", "--html", main := made.page.with_stem("main"))
    shown = table(visit(main, state))
    rows = {row["function"]: row for row in made.report("--thread", "MainThread", *options)["rows"]}
    assert shown.keys() == rows.keys()
    for name in {"early", "spin", "late", "rare"} & rows.keys():
        assert shown[name][0] == pytest.approx(rows[name]["inclusive"], abs=1e-3)
        # The page weighs lateness over the whole run, and the command line over the range.
        slack = 1e-3 + made.report()["trust"]["missed"] * ("from" in state)
        assert shown[name][1:] == pytest.approx((rows[name]["low"], rows[name]["high"]), abs=slack, rel=0.01)


def test_the_flame_graph_shows_intervals_zooms_and_goes_back(made, visit):
    page = visit(made.page)
    assert re.search(r"<module>[\s\S]*\d+% \(\d+% to \d+%\)[\s\S]*\d+ samples$", hover(page, 0.1, 1))
    page.mouse.move(0, 0)
    find_box(page, "early")
    page.keyboard.press("Enter")
    zoomed = page.url
    assert hover(page, 0.99, 2).startswith("early\n")
    assert hover(visit(made.page, zoomed.partition("#")[2]), 0.99, 2).startswith("early\n")
    page.keyboard.press("Escape")
    assert "zoom" not in view(page)
    page.go_back()
    assert page.url == zoomed
    assert hover(page, 0.98, 2).startswith("early\n")


def test_a_frame_with_few_samples_looks_different(made, visit):
    def colours_in_the_last_row(name):
        made.output("report", "--focus", f"^{name}$", "--to", 100, "--html", path := made.page.with_stem(name))
        script = (
            "c => new Set(new Uint32Array(c.getContext('2d').getImageData(c.width / 2, 48, 12, 1).data.buffer)).size"
        )
        return visit(path).eval_on_selector("#flame", script)

    assert colours_in_the_last_row("early") == 1
    if made.seconds()["rare"] < 0.015:  # A busy machine may oversleep.
        assert colours_in_the_last_row("rare") > 1


def test_search_inversion_and_grain_by_keyboard(made, visit):
    page = visit(made.page)
    page.keyboard.press("i")
    assert hover(page, 0.01, 1).startswith("spin\n")
    page.keyboard.press("l")
    assert hover(page, 0.02, 1).startswith("spin:6 while time.perf_counter()")
    page.keyboard.press("l")
    page.keyboard.press("/")
    page.keyboard.type("^(early|rare)$")
    assert table(page).keys() == {"early", "rare"}
    assert re.match(r"matches: \d+% \(", page.inner_text("#flame-status"))
    assert view(page) == {"inverted": "1", "search": "^(early|rare)$"}


def test_library_frames_fold(made, visit):
    page = visit(made.page)
    folded = page.locator("#flame-space").bounding_box()["height"]
    page.keyboard.press("f")
    assert page.locator("#flame-space").bounding_box()["height"] > folded


def test_sorting_source_callers_and_callees(made, visit):
    page = visit(made.page)
    page.click("#sort-name")
    names = page.locator("#table tbody button").all_inner_texts()
    assert names == sorted(names)
    page.click("#sort-inclusive")
    page.locator("#table").get_by_text("early", exact=True).click()
    assert "# the comment of early" in page.inner_text(".listing")
    heat = dict(title.split("\n") for title in page.eval_on_selector_all(".hot", "spans => spans.map(s => s.title)"))
    assert {"spin(0.3)", "time.sleep(0.1)"} <= heat.keys()
    page.locator(".listing").get_by_text("→ spin").click()
    callers = page.locator("#callers tr").all_inner_texts()
    assert [re.search(r"(early|late) app.py:\d+", row)[0] for row in callers] == ["early app.py:9", "late app.py:15"]
    page.locator("#callers").get_by_text("late").click()
    assert "spin(0.1)" in page.inner_text(".listing .chosen")
    assert {"dumps", "spin"} <= set(page.locator("#callees button").all_inner_texts())


def test_the_timeline_groups_folds_and_filters(made, visit):
    page = visit(made.page)
    lanes = page.locator("#lanes .name")
    assert [name for name in lanes.all_inner_texts() if "pool" in name or "sleeper" in name] == ["pool (3 threads)"]
    page.check("#idle")
    assert "sleeper (5 threads)" in lanes.all_inner_texts()
    page.uncheck("#idle")
    page.locator(".lane", has_text="pool (3").get_by_label("Its threads").click()
    lanes.filter(has_text="pool_1").click()
    assert "early" not in table(page)
    page.click("#reset")
    strip = page.locator("#lanes canvas").first
    width = strip.bounding_box()["width"]
    strip.drag_to(strip, source_position={"x": 0.8 * width, "y": 5}, target_position={"x": 0.95 * width, "y": 5})
    assert float(view(page)["from"]) == pytest.approx(0.8 * made.report()["elapsed"], rel=0.02)
    assert "late" in table(page) and "early" not in table(page)
    assert "app.py:9" not in page.inner_text("#selected") and not page.locator(".whole-run").first.is_visible()


def test_light_and_dark(made, visit):
    def brightness(page):
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    light = visit(made.page, color_scheme="light")
    assert brightness(light) > 200 > 50 > brightness(visit(made.page, color_scheme="dark"))
    light.click("#theme")
    assert brightness(light) < 50


def test_a_changed_file_shows_as_it_was(lab, visit):
    recording = lab.profile("import time\n# not sampled\ntime.sleep(0.1)\n")
    lab.write("import time\n# not sampled\nsomething.new()\n")
    recording.output("report", "--html")
    detail = visit(lab.out.with_suffix(".html")).inner_text("#detail")
    assert "has changed" in detail and "time.sleep(0.1)" in detail
    assert "something.new" not in detail and "not sampled" not in detail


def test_markup_and_escapes_stay_text(lab, visit):
    source = f"""
        import threading, time, truthprof
        def nap():
            time.sleep(0.2)  # </script><b id=injected>
        for name in {ODD!r}:
            function = type(nap)(nap.__code__.replace(co_qualname=name), globals())
            with truthprof.label(**{{"k" + name: name}}):
                thread = threading.Thread(target=function, name=name)
                thread.start(), thread.join()
    """
    lab.recorded(lab.truthprof("run", "-o", lab.out, "--html=page.html", lab.write(source, "<b id=injected>.py")))
    page = visit(lab.folder / "page.html")
    shown = {name.replace("\x1b", "\\x1b") for name in ODD}
    assert shown <= table(page).keys()
    assert shown <= set(page.locator("#lanes .name").all_inner_texts())
    assert {f"k{name}={name}" for name in shown} <= set(page.locator("#label option").all_inner_texts())
    page.locator("#table").get_by_text("<!--", exact=True).click()
    assert "</script><b id=injected>" in page.inner_text(".listing")
    assert page.locator("#injected, img").count() == 0
    assert "\x1b" not in page.inner_text("body")


def test_an_imported_profile_and_a_very_deep_one(lab, visit):
    deep = ";".join(["main", *["down"] * 20_000, "leaf"])
    Recording(lab.write(f"{deep} 70\nmain;other (/etc/passwd:1) 30\n", "deep.folded")).output("report", "--html")
    page = visit(lab.folder / "deep.html", "zoom=9.x&function=999&lanes=&sort=nothing")
    assert {name: figures[0] for name, figures in table(page).items()} == {
        "main": 100,
        "down": 70,
        "leaf": 70,
        "other": 30,
    }
    assert "accuracy unknown" in page.inner_text("header") and " to " not in hover(page, 0.1, 1)
    page.locator("#table").get_by_text("other", exact=True).click()
    assert "root:" not in page.inner_text("#detail")
    page.eval_on_selector("#flame-scroller", "box => box.scrollTop = box.scrollHeight")
    assert hover(page, 0.1, 25).startswith("leaf")


def test_thinning_keeps_totals_and_widens_intervals(made, visit, monkeypatch):
    exact = table(visit(made.page))
    exact_range = table(visit(made.page, "from=0.1&to=0.7"))
    monkeypatch.setattr(cells, "_FEWEST_CELLS", 40)
    monkeypatch.setattr(cells, "_MOST_CELLS", 40)
    (path := made.page.with_stem("thin")).write_text(render_report(load(made.path), "wall"))
    assert table(visit(path))["spin"] == pytest.approx(exact["spin"], rel=0.01)
    _, low, high = table(visit(path, "from=0.1&to=0.7"))["spin"]
    assert low < exact_range["spin"][1] < exact_range["spin"][2] < high

    monkeypatch.setattr(cells, "_MOST_NODES", 60)
    path.write_text(render_report(load(made.path), "wall"))
    assert visit(path).inner_text("#flame-status") == visit(made.page).inner_text("#flame-status")


def test_where_the_page_goes(lab):
    lab.write("import sys; print(sys.argv[1:])")
    done = lab.truthprof("run", "--html", "app.py", "--html", "x.html")
    assert done.stdout == "['--html', 'x.html']\n"
    assert [path.name for path in lab.folder.glob("*.html")] == ["app.html"]
    assert_refused(done := lab.truthprof("run", "--html", "missing/x.html", "app.py"), "cannot write missing/x.html")
    assert done.stdout == ""
    assert (
        lab.truthprof("report", lab.write("main 1", "other.txt"), "--html", "page").stderr == "truthprof: wrote page\n"
    )
    assert_refused(lab.truthprof("report", "app.tprof", "--html=app.tprof"), "would be lost")


def test_the_audits_page(lab, visit):
    options = ["--profiler", "truthprof", "--case", "lockstep", "--runs", 1, "--seconds", 0.2]
    assert lab.truthprof("audit", *options, "--html").returncode == 0
    assert re.match(r"lockstep\t[\d.]+", visit(lab.folder / "audit.html").locator(".scores tr").nth(1).inner_text())
