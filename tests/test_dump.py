import re

import pytest
from harness import SCRIPTS, eventually
from scipy import stats

PYSTACK_FRAME = r'File "(.*)", line (\d+), in (\S+)'
PARKED = """
    import asyncio, threading, time, work
    class Shop:
        def serve(self, ready):
            def nested():
                ready.release()
                time.sleep(99)
            sorted([1], key=lambda _: nested())
    def numbers(ready):
        yield Shop().serve(ready)
    async def fetch(ready):
        next(numbers(ready))
    ready = threading.Semaphore(0)
    threading.Thread(target=lambda: asyncio.run(fetch(ready)), name="looper").start()
    threading.Thread(target=Shop().serve, args=[ready]).start()
    ready.acquire(); ready.acquire(); time.sleep(0.1)
    work.ready(); work.wait_for_test()
"""


def settled_dump(lab, pid, *options):
    def dump():
        done = lab.truthprof("dump", pid, *options)
        assert done.returncode == 0, done.stderr
        return not re.search(r"running\)|for a CPU\)", done.stdout) and done.stdout

    return eventually(dump)


def test_stacks_agree_with_pystack(lab, python):
    target = lab.target(PARKED, python)
    ours = {}
    for tid, block in re.findall(r"\(thread (\d+),(.*?)\n\n", settled_dump(lab, target.pid), re.DOTALL):
        frames = re.findall(r"^    (\S+) \((.*):(\d+)\)$", block, re.MULTILINE)
        ours[tid] = [(file, line, function.rpartition(".")[2]) for function, file, line in reversed(frames)]
    second_opinion = lab.call(SCRIPTS / "pystack", "remote", "--no-color", target.pid)
    assert second_opinion.returncode == 0, second_opinion.stderr
    theirs = {
        tid: [(file, line, name.rpartition(".")[2]) for file, line, name in re.findall(PYSTACK_FRAME, block)]
        for tid, block in re.findall(r"for thread (\d+)(.*?)\n\n", second_opinion.stdout + "\n\n", re.DOTALL)
    }
    assert len(ours) == 3
    assert ours == theirs


def test_locals_are_shown_only_on_request(lab, python):
    target = lab.target(
        """
        import work
        def hold(secret, count=-2**40, ratio=0.5, *rest):
            nothing, flag, blob, items, table = None, True, b"ab", [1, (2,)], {"é": "\\x1b[2J"}
            def closure(): return secret
            work.ready(); work.wait_for_test()
        hold("hunter" + str(2))
        """,
        python,
    )
    assert "hunter2" not in settled_dump(lab, target.pid)
    shown = settled_dump(lab, target.pid, "--locals")
    expected = {"secret": "hunter2", "count": -(2**40), "ratio": 0.5, "rest": (), "nothing": None, "flag": True}
    for name, value in (expected | {"blob": b"ab", "items": [1, (2,)], "table": {"é": "\x1b[2J"}}).items():
        assert f" {name} = {value!r}\n" in shown


def test_random_pauses_estimate_what_a_line_costs(lab, capture):
    target = lab.target(
        """
        import work
        work.ready()
        while True:
            work.spin(0.03)
            work.spin(0.01)
        """
    )
    shown = lab.truthprof("dump", target.pid, "-n", 200, *capture).stdout
    *percentages, seen = map(int, re.search(r"(\d+)% \((\d+)% to (\d+)%\) +(\d+)/200 .*app.py:4", shown).groups())
    assert stats.binomtest(seen, 200, 0.75).pvalue > 1e-7
    posterior = stats.beta(seen + 1, 200 - seen + 1)
    assert percentages == pytest.approx([100 * x for x in (posterior.mean(), *posterior.interval(0.95))], abs=0.51)
