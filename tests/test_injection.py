"""Slowing chosen code by a known amount, and the audit that is built on it."""

import json
import sys

import pytest
from harness import TRUTHPROF, assert_refused, finish

from truthprof.experiments.injection import Injection, statements_of


def inject(lab, file, lines, share):
    """At the outermost statement or function that starts on each line."""
    sites = [next(site for site, _ in statements_of(str(file)) if site.line == line) for line in lines]
    (folder := lab.folder / f"probe-{share}").mkdir()
    injection = Injection(sites, share, folder)
    return injection, {"env": lab.environment | injection.environment}


EVERY_KIND = '''
import asyncio, os, sys, traceback
def plain(x):
    """Its docstring."""
    return x + 1, sorted(locals())
def raises():
    try:
        1 / 0
    finally:
        print("finally")
def recurses(n):
    return n and recurses(n - 1) + 1
def generates():
    for i in range(3):
        sent = yield i
        print(sent)
async def awaits():
    x = 1
    await asyncio.sleep(0)
    return [x async for x in numbers()]
async def numbers():
    yield 1
class Thing:
    @staticmethod
    def __hidden(): return [frame.name for frame in traceback.extract_stack()]
for i in range(5):
    if i == 3: break
else:
    print("never")
print(plain(1), plain.__doc__, recurses(50), list(generates()), asyncio.run(awaits()), Thing._Thing__hidden())
print(sys.argv, sys.path, __file__, __name__, __spec__ and __spec__.name, type(__loader__), sorted(globals()))
sys.stdout.flush()
if not os.fork():
    plain(2)
    os._exit(0)
os.wait()
raises()
'''


@pytest.mark.parametrize("start", [["app.py"], ["-m", "app"], ["-c", "import app"], ["-P", "./app.py"]])
def test_the_program_cannot_tell(lab, python, start):
    file = lab.write(EVERY_KIND)
    lab.environment["PYTHONPATH"] = ""
    injection, options = inject(lab, file, [2, 5, 10, 12, 16, 24, 25], 1.0)
    slowed, alone = lab.call(python, *start, "argument", **options), lab.call(python, *start, "argument")
    assert (slowed.stdout, slowed.stderr, slowed.returncode) == (alone.stdout, alone.stderr, 1)
    assert [account.visits for account in injection.accounts()] == [2, 1, 51, 3, 1, 1, 1]
    assert lab.call(python, *start, "argument").stdout == alone.stdout  # No cache holds the instrumented code.


def test_it_adds_no_call_and_no_safepoint(lab, python):
    source = """
        import signal, sys
        NUMBERS = [0] * 20_000
        def guilty():
            return -1 in NUMBERS
        events, lines = [], []
        sys.setprofile(lambda frame, event, _: events.append(event))
        guilty()
        sys.setprofile(None)
        signal.signal(signal.SIGALRM, lambda _, frame: lines.append(frame.f_lineno))
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        while len(lines) < 100:
            guilty()
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(events, 4 in lines)
    """
    injection, options = inject(lab, lab.write(source), [3], 3.0)
    assert lab.call(python, "app.py", **options).stdout == "['call', 'return', 'c_call'] False\n"
    assert injection.accounts()[0].achieved == pytest.approx(3, rel=0.5)


@pytest.mark.parametrize("share", [0.5, 1.0, 1.5])
@pytest.mark.timed
def test_its_account_matches_the_programs_own_clock(lab, share):
    source = """
        import time
        def work(depth):
            if depth: work(depth - 1)
            for _ in range(20_000): pass
        start = time.perf_counter()
        for _ in range(300): work(2)
        print(time.perf_counter() - start)
    """
    injection, options = inject(lab, lab.write(source), [2], share)
    seconds = float(lab.call(sys.executable, "app.py", **options).stdout)
    (account,) = injection.accounts()
    # A spin that overshoots, as on a busy machine, is paid back from the following ones.
    assert account.achieved == pytest.approx(share, rel=0.15)
    assert account.base + account.added == pytest.approx(seconds, rel=0.1)


def test_threads_do_not_pay_for_each_others_spins(lab):
    source = """
        import threading
        def work():
            for _ in range(300_000): pass
        threads = [threading.Thread(target=lambda: [work() for _ in range(20)]) for _ in range(3)]
        for thread in threads: thread.start()
    """
    injection, options = inject(lab, lab.write(source), [2], 1.5)
    assert lab.call(sys.executable, "app.py", **options).returncode == 0
    assert injection.accounts()[0].visits == 60


def test_the_users_own_sitecustomize_still_runs(lab, monkeypatch):
    lab.write("print('theirs')", "site/sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(lab.folder / "site"))
    _, options = inject(lab, lab.write("print('app')"), [1], 1.0)
    assert lab.call(sys.executable, "app.py", **options).stdout == "theirs\napp\n"


APP = """
import time
NUMBERS = [0] * 40_000
def scans():
    return -1 in NUMBERS
def loops():
    for _ in range(12_000): pass
for _ in range(int(__import__("sys").argv[1])):
    scans()
    loops()
"""


def audit(lab, *options, rounds=1200):
    done = finish(
        lab.start(TRUTHPROF, "audit", "--json", *options, "--", "python", lab.write(APP), rounds), patience=170
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["profilers"]


@pytest.mark.timed
def test_truthprofs_slopes(lab):
    (profiler,) = audit(lab, "--profiler", "truthprof", "--quick")
    assert (profiler["biases"], profiler["failure"]) == ([], None)
    assert sorted(result["kind"] for result in profiler["targeted"]) == ["function", "function", "line"]
    for result in profiler["targeted"]:
        low, high = result["interval"]
        assert result["slope"] == pytest.approx(1, abs=0.1 + high - low)
        assert [run["asked"] for run in result["runs"]] == [0, 0.5, 1, 1.5]
    assert profiler["uniform"]["achieved"] == pytest.approx(1, rel=0.15)


def test_a_safepoint_sampler_puts_the_added_time_elsewhere(lab):
    (profiler,) = audit(lab, "--profiler", "scalene-cpu", "--at", "scans", rounds=2500)
    assert profiler["targeted"][0]["slope"] < 0.6
    assert not profiler["trusted"]


def test_code_that_cannot_be_found(lab):
    command = ["audit", "--profiler", "cProfile", "--at", "app.py:99", "--", lab.write(APP), 100]
    assert_refused(lab.truthprof(*command), "--at app.py:99: no sample")
