"""The HTML report of 10 million samples in 100,000 distinct stacks: time to make, size, time to open and to zoom."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from common import TRUTHPROF, describe_machine, finish, judge
from playwright.sync_api import sync_playwright

from truthprof.formats.tprof.schema import Block, Facts
from truthprof.formats.tprof.writer import Writer
from truthprof.model.stacks import NO_STACK, Tree
from truthprof.model.vocabulary import Cause

SAMPLES, STACKS, FUNCTIONS, THREADS, BLOCK = 10_000_000, 100_000, 5_000, 8, 2_400
ZOOM = """([x, y]) => new Promise((done) => {
  const canvas = document.getElementById("flame"), box = canvas.getBoundingClientRect(), began = performance.now();
  canvas.dispatchEvent(new MouseEvent("click", { clientX: box.left + x, clientY: box.top + y }));
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
})"""


def make_paths(chance, related):
    """Related stacks branch off one another, as real ones do. Unrelated ones share nothing: the worst case."""
    paths = {}
    known = [tuple(chance.integers(FUNCTIONS, size=20).tolist())]
    while len(paths) < STACKS:
        start = known[chance.integers(len(known))][: chance.integers(8, 40)] if related else ()
        known.append(start + tuple(chance.integers(FUNCTIONS, size=chance.integers(1, 8) if related else 30).tolist()))
        paths[known[-1]] = None
    return list(paths)


def draw_samples(chance):
    popularity = 1 / np.arange(10, STACKS + 10)
    drawn = chance.choice(STACKS, SAMPLES, p=popularity / popularity.sum())
    drawn[:: SAMPLES // STACKS] = np.arange(STACKS)
    return drawn


def write_folded(path, paths, drawn):
    with path.open("w") as file:
        for frames, count in zip(paths, np.bincount(drawn).tolist(), strict=True):
            print(";".join(f"f{n} (app/m{n // 50}.py:{n % 50 * 10 + 3})" for n in frames), count, file=file)


def write_recording(path, paths, drawn, chance):
    tree, ids = Tree(), []
    for frames in paths:
        stack = NO_STACK
        for frame in frames:
            stack = tree.child(stack, frame)
        ids.append(stack)
    stacks, drawn = tree.stacks(), np.array(ids)[drawn]
    names = [f"f{n}" for n in range(FUNCTIONS)] + [f"/app/m{n}.py" for n in range(FUNCTIONS // 50)] + ["", "worker"]
    lines = [n % 50 * 10 + 3 for n in range(FUNCTIONS)]
    writer = Writer(os.open(path, os.O_RDWR | os.O_CREAT))
    writer.append(
        Block(
            facts=Facts(b"large", 0, "preempt", ["task-wall"]),
            strings=[name.encode() for name in names],
            frames=[(n, FUNCTIONS + n // 50, len(names) - 2, at - 2, at, at, 4, 20) for n, at in enumerate(lines)],
            stack_parent=(np.arange(len(stacks)) - stacks.parent).tolist(),
            stack_frame=stacks.frame.tolist(),
            threads=[(1, 1 + n, 0) for n in range(THREADS)],
            names=[(n, len(names) - 1) for n in range(THREADS)],
        )
    )
    for first in range(0, SAMPLES, BLOCK):
        rows = np.arange(first, min(first + BLOCK, SAMPLES))
        state = (chance.random(len(rows)) < 0.3) * 2
        running = np.bincount(rows % THREADS, state == 0).astype(int).tolist()
        writer.append(
            Block(
                until=(int(rows[-1]) // THREADS + 1) * 1000,
                finished=bool(rows[-1] == SAMPLES - 1),
                clocks=[(thread, count * 960, count * 40, 0) for thread, count in enumerate(running)],
                thread=(rows % THREADS).tolist(),
                start=((rows % THREADS == 0) * (rows > 0) * 1000).tolist(),
                span=[1000] * len(rows),
                state=state.tolist(),
                cause=(state // 2 * Cause.IO).tolist(),
                late=chance.exponential(45, len(rows)).astype(int).tolist(),
                paused=((state == 0) * 30).tolist(),
                overtaken=[0] * len(rows),
                stack=drawn[rows].tolist(),
            )
        )


def measure(name, source, browser):
    page_file, began = source.with_suffix(".html"), time.perf_counter()
    process = subprocess.Popen([TRUTHPROF, "report", source, "--html"], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    judge(f"{name}: made, in {usage.ru_maxrss / 1e6:.1f} GB", time.perf_counter() - began, 5, " s")
    judge(f"{name}: size", page_file.stat().st_size / 1e6, 15, " MB")
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.goto(page_file.as_uri())
    judge(
        f"{name}: opened", float(page.wait_for_selector("body[data-ready]").get_attribute("data-ready")) / 1e3, 2, " s"
    )
    zooms = []
    for view in ["", "inverted=1", "lines=1"]:
        page.goto(f"{page_file.as_uri()}#{view}")
        for spot in [(5, 70), (5, 10), (300, 30), (5, 10), (600, 50), (100, 70)]:
            zooms.append(page.evaluate(ZOOM, spot))
    judge(f"{name}: slowest of {len(zooms)} zooms", max(zooms), 100, " ms")
    page.close()


def main():
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for shape in ["branching", "unrelated"]:
            chance = np.random.default_rng(1)
            paths, drawn = make_paths(chance, shape == "branching"), draw_samples(chance)
            write_folded(folder / f"{shape}.folded", paths, drawn)
            measure(f"{shape}, folded", folder / f"{shape}.folded", browser)
            write_recording(folder / f"{shape}.tprof", paths, drawn, chance)
            measure(f"{shape}, recording", folder / f"{shape}.tprof", browser)
    finish()


if __name__ == "__main__":
    main()
