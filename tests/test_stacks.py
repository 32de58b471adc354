"""Every stack really existed, and every name belongs to the code that ran."""

import itertools

import pytest
from exports import assert_every_export_agrees
from harness import interpreter

TWO_CHAINS = """
    import work
    def a3(): pass
    def a2(): a3()
    def a1(): a2()
    def b3(): pass
    def b2(): b3()
    def b1(): b2()
    def short():
        for _ in range(1000): a1()
    def long():
        for _ in range(3000): b1()
    work.race(1, short, long)
"""


def assert_whole_chains(recording):
    recording.assert_matches(recording.told)
    chains = [["short", "a1", "a2", "a3"], ["long", "b1", "b2", "b3"]]
    possible = [["<module>", "race", "timed", *chain[:depth]] for chain in chains for depth in range(1, 5)]
    for names, _ in recording.call_chains():
        if set(names) & set(itertools.chain(*chains)) and "[unread]" not in names:
            assert names in possible
    trust = recording.report()["trust"]
    assert trust["unread"] < 0.01 * trust["samples"]


def test_short_call_chains_never_mix(lab, python):
    assert_whole_chains(lab.profile(TWO_CHAINS, python=python))


def test_stopping_reads_whole_stacks_too(lab):
    assert_whole_chains(lab.profile(TWO_CHAINS, "--capture", "stop"))


@pytest.mark.parametrize("definition", ["def shared():", "async def shared():"], ids=["generator", "coroutine"])
@pytest.mark.parametrize("version", ["3.11", "3.12", "3.14t", "3.15"])
def test_a_resumed_frame_belongs_to_whoever_resumed_it(lab, definition, version):
    recording = lab.profile(
        f"""
        import types, work
        @types.coroutine
        def pause():
            return (yield)
        {definition}
            while True:
                for _ in range(({"await" if "async" in definition else "yield from"} pause())): pass
        resumable = shared()
        resumable.send(None)
        def modest(): resumable.send(3000)
        def greedy(): resumable.send(27000)
        work.race(0.8, modest, greedy)
        """,
        python=interpreter(version),
    )
    recording.assert_matches(recording.told, recording.seconds("--focus", "^shared$"))


@pytest.mark.timed
def test_code_at_a_reused_address_gets_its_own_name(lab, python):
    recording = lab.profile(
        """
        import time, work
        for index in range(100):
            scope = {"time": time}
            exec(f"def f{index:03}(end):\\n while time.perf_counter() < end: pass", scope)
            work.timed(scope.pop(f"f{index:03}"), time.perf_counter() + 0.01)
        work.tell(work.spent)
        """,
        python=python,
    )
    measured, truth = recording.seconds(), recording.told
    # Each runs in one stretch, so it can be off only by a period at each end, and by what was missed.
    misplaced = sum(max(abs(measured.get(name, 0) - truth[name]) - 0.003, 0) for name in truth)
    assert misplaced < recording.slack()


def test_the_shim_under_a_hot_constructor_is_hidden(lab, python):
    source = """
        import time
        class Slow:
            def __init__(self, seconds): time.sleep(seconds)
        def build():
            for seconds in [0] * 300 + [0.3]: Slow(seconds)
        build()
    """
    chain, _ = max(lab.profile(source, python=python).call_chains(), key=lambda pair: pair[1])
    assert chain[-3:] == ["<module>", "build", "Slow.__init__"]


def test_modules_that_come_and_go_never_end_sampling(lab, python):
    recording = lab.profile(
        """
        import gc, itertools, time, work
        end = time.process_time() + 1
        for n in itertools.takewhile(lambda _: time.process_time() < end, itertools.count()):
            exec(compile(f"def made_{n}():\\n for _ in range(40000): pass\\nmade_{n}()", f"gone_{n}.py", "exec"), {})
            gc.collect(0)
        def last(): work.spin(0.1)
        last()
        """,
        python=python,
    )
    recording.assert_names_discarded_modules(more_than=50)


def test_recursion_counts_once(lab):
    recording = lab.profile(
        """
        import work
        def direct(n=200): direct(n - 1) if n else work.spin(0.01)
        def ping(n=200): pong(n - 1) if n else work.spin(0.01)
        def pong(n): ping(n - 1)
        work.race(0.6, direct, ping)
        """
    )
    recording.assert_matches(recording.told | {"pong": recording.told["ping"]})
    for grouping in ["function", "line"]:
        report = recording.report("--by", grouping)
        assert max(row["high"] for row in report["rows"]) <= report["total"] * 1.0001 <= report["elapsed"] * 1.001


@pytest.mark.parametrize("depth", [1100, 20_000])
def test_deep_stacks_keep_root_leaf_and_total(lab, depth):
    recording = lab.profile(
        f"""
        import sys, time, work
        sys.setrecursionlimit(50_000)
        def bottom(seconds): time.sleep(seconds)
        def down(n, seconds): down(n - 1, seconds) if n else bottom(seconds)
        def left(): down({depth}, 0.3)
        def right(): down({depth}, 0.6)
        work.timed(left); work.timed(right)
        work.tell(work.spent)
        """
    )
    recording.assert_matches(recording.told)
    deepest = [names for names, _ in recording.call_chains() if names[-1] == "bottom"]
    assert {tuple(names[:3]) for names in deepest} == {("<module>", "timed", "left"), ("<module>", "timed", "right")}
    assert all(len(names) == depth + 5 or "[frames cut]" in names for names in deepest)
    assert sum(seconds for _, seconds in recording.folded()) == pytest.approx(recording.report()["total"], abs=1e-5)
    assert "frames cut" in recording.output("report", "--by", "stack")
    assert_every_export_agrees(recording, ["timed", "left", "right", "bottom"])


def test_garbage_in_a_frame_is_unread_and_sampling_goes_on(lab):
    recording = lab.profile(
        """
        import ctypes, sys, time, work
        from truthprof.target.locate import find_runtime
        import os
        layout = find_runtime(os.getpid()).layout
        def damaged(garbage):
            frame = ctypes.c_size_t.from_address(id(sys._getframe()) + object.__basicsize__ + 8).value
            link = ctypes.c_size_t.from_address(frame + layout.frame_previous)
            caller, link.value = link.value, garbage or frame
            time.sleep(0.15)
            link.value = caller
        def after(): work.spin(0.2)
        for garbage in [8, 2**64 - 1, None]:
            work.timed(damaged, garbage)
        work.timed(after)
        work.tell(work.spent)
        """
    )
    recording.assert_matches(recording.told | {"[unread]": recording.told["damaged"]})
    assert recording.report()["trust"]["unread"] > 0
