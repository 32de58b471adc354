"""Times every feature through every interface, at three sizes and beside the fastest peer. Prints a Markdown table."""

import argparse
import compileall
import contextlib
import itertools
import math
import os
import pty
import random
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from common import PROGRAMS, ROOT, TOOLS, describe_machine, finish, judge, python
from playwright.sync_api import sync_playwright
from speed_rows import INPUTS, ROWS

SIZES = [0.1, 1, 10]
#: A command is run again until it has had so many runs or seconds, and its best time counts.
ENOUGH_RUNS, ENOUGH_SECONDS = 5, 2
#: A peer is given up at so many times our time. It is not the faster, then.
PEER_PATIENCE, PATIENCE = 2, 300
#: Less than this between two times is noise.
TIE = 1.05
WAITERS = """
import sys, threading
for _ in range(int(sys.argv[1])): threading.Thread(target=threading.Event().wait, daemon=True).start()
print(flush=True), sys.stdin.read()
"""


class Bench:
    """Runs commands at one size, in a folder of its own."""

    def __init__(self, folder, size, browser, stack):
        self._folder, self._browser, self._rounds = folder / str(size), browser, itertools.count()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._errors = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._environment = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}", "SIZE": str(size)}
        waiters = subprocess.Popen([sys.executable, "-c", WAITERS, str(int(100 * size))], stdin=-1, stdout=-1)
        stack.enter_context(waiters).stdout.readline()
        self._fields = {"python": sys.executable, "newest": python("3.15"), "programs": PROGRAMS / "real"}
        self._fields |= {"size": size, "exponent": round(math.log10(size)) - 1, "pid": waiters.pid}

    def seconds(self, template, patience=PATIENCE):
        """Infinite if it outlasts our patience. A command that fails ends the benchmark."""
        words = [word.format(**self._fields, round=next(self._rounds)) for word in shlex.split(template)]
        for name in INPUTS.keys() & words:
            made_here = INPUTS[name] == template or words[words.index(name) - 1] in ("-o", "-qfo", "--html")
            if not made_here and not (self._folder / name).exists():
                self.seconds(INPUTS[name])
        began = time.perf_counter()
        if words[0] == "browse":
            self._browse(*words[1:])
        elif words[0] == "paint":
            return self._paint(words[1:]) - began
        elif not self._run(words, patience):
            return math.inf
        return time.perf_counter() - began

    def _start(self, words, **streams):
        return subprocess.Popen(words, cwd=self._folder, env=self._environment, start_new_session=True, **streams)

    def _run(self, words, patience):
        errors = self._errors
        errors.seek(0), errors.truncate()
        process = self._start(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors)
        # Not wait's own timeout, which polls, and so adds up to 50 ms.
        (alarm := threading.Timer(patience, os.killpg, [process.pid, signal.SIGKILL])).start()
        process.wait()
        alarm.cancel()
        errors.seek(0)
        # py-spy reports a failure when it finds that its child has ended already.
        if process.returncode > 0 and b"No child process" not in (said := errors.read()):
            sys.exit(f"{shlex.join(words)} failed:\n{said.decode()}")
        return process.returncode >= 0

    def _browse(self, file, selector):
        with self._browser.new_page() as page:
            page.goto((self._folder / file).as_uri())
            page.wait_for_selector(selector, timeout=1000 * PATIENCE)

    def _paint(self, words):
        screen, terminal = pty.openpty()
        with self._start(words, stdin=terminal, stdout=terminal, stderr=terminal) as process:
            os.close(terminal)
            while "±".encode() not in os.read(screen, 1 << 16):
                pass
            painted = time.perf_counter()
            process.kill()
        os.close(screen)
        return painted


def measure(row, bench, bare_times):
    """The best time of ours, of each peer and of the bare program. Their runs are interleaved."""
    times = {row.ours: [bench.seconds(row.ours)]} | {command: [] for command in row.peers.values()}
    if row.bare:
        times[row.bare] = bare_times.setdefault(row.bare, [])
    patience = PEER_PATIENCE * times[row.ours][0] + 0.5
    while wanted := [each for each, runs in times.items() if len(runs) < ENOUGH_RUNS and sum(runs) < ENOUGH_SECONDS]:
        for command in random.sample(wanted, len(wanted)):
            times[command].append(bench.seconds(command, PATIENCE if command == row.ours else patience))
    peers = {name: min(times[command]) for name, command in row.peers.items()}
    return min(times[row.ours]), peers, min(times[row.bare]) if row.bare else None


def cells(times):
    return " / ".join(f"{time:.{2 if time < 10 else 1}f}" if time < math.inf else "slow" for time in times)


def print_row(row, results, excuses):
    """Returns the most times that it is slower than a peer, unless that has an excuse."""
    ours, peers, bare = zip(*results, strict=True)
    fastest = min(row.peers, key=lambda name: [each[name] for each in reversed(peers)], default="")
    lag = max((time / min(each.values()) for time, each in zip(ours, peers, strict=True) if each), default=0)
    gap = max((time - min(each.values()) for time, each in zip(ours, peers, strict=True) if each), default=0)
    excused = lag > TIE and row.excuse and gap <= row.excuse.seconds + (row.excuse.share + TIE - 1) * max(ours)
    mark = f" ({excuses.setdefault(row.excuse.reason, len(excuses) + 1)})" if excused else ""
    theirs = fastest and f"{cells(each[fastest] for each in peers)}, {fastest}{mark}"
    print(f"| {row.job} | {cells(ours)} | {theirs} | {cells(bare) if row.bare else ''} |", flush=True)
    return 0 if excused else lag


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=[""], help="only the rows with one of these in their names")
    parser.add_argument("--sizes", type=float, nargs="+", default=SIZES)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the recordings, and to look for them")
    options = parser.parse_args()
    describe_machine()
    compileall.compile_dir(ROOT / "src", quiet=1)  # As an installer does.
    print(f"| Seconds, at sizes {' / '.join(map(str, options.sizes))} | truthprof | The fastest peer | No profiler |")
    print("|---|---|---|---|")
    times, lags, excuses = {}, {}, {}
    with contextlib.ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        benches = [(Bench(folder.resolve(), size, browser, stack), {}) for size in options.sizes]
        for row in ROWS:
            if any(part in row.job for part in options.only):
                results = [measure(row, *bench) for bench in benches]
                times[row.job], lags[row.job] = [result[0] for result in results], print_row(row, results, excuses)
    print("", *(f"{number}. {excuse}" for excuse, number in excuses.items()), "", sep="\n")

    if "`--help`" in times:
        judge("--help", 1000 * min(times["`--help`"]), 100, " ms")
    if "`report`: Django" in times and options.sizes[-1] == 10:
        judge("a report of a 10 s run", 1000 * times["`report`: Django"][-1], 400, " ms")
    if len(options.sizes) > 1:
        growth = {job: last / before if last < math.inf else last for job, (*_, before, last) in times.items()}
        steepest = max(growth, key=growth.get)
        judge(f"steepest growth, {steepest}", growth[steepest], 1.2 * options.sizes[-1] / options.sizes[-2], " times")
    worst = max(lags, key=lags.get)
    judge(f"furthest behind a peer with no stated reason, {worst}", lags[worst], TIE, " times")
    finish()


if __name__ == "__main__":
    main()
