"""asyncio's suspended tasks and blocked loops; greenlets; subinterpreters."""

import collections
import re
import sys

import pytest
from exports import assert_every_export_agrees
from harness import interpreter

CHAINS = """
import asyncio, threading, time

async def leaf(): await asyncio.sleep(0.5)
async def gathered(): await leaf()
async def grouped(): await leaf()
async def awaited(): await leaf()
async def produce():
    await leaf()
    yield
async def iterates():
    async for _ in produce(): pass
async def through_gather(): await asyncio.gather(gathered(), gathered())
async def through_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(grouped())
async def through_task(): await asyncio.create_task(awaited())
async def first_loop(): await asyncio.gather(through_gather(), through_group())
async def second_loop(): await asyncio.gather(through_task(), iterates())

threads = [threading.Thread(target=run, args=[main()]) for main, run in [(first_loop, asyncio.run), (second_loop, %s)]]
for thread in threads: thread.start()
for thread in threads: thread.join()
"""


def assert_chains(recording):
    chains = {}
    for stack, seconds in recording.folded("--metric", "task-wall"):
        chain = " ".join(frame.partition(" (")[0] for frame in stack)
        chains[chain] = chains.get(chain, 0) + seconds
    expected = {
        "first_loop [task] through_gather [task] gathered leaf sleep": 1,
        "first_loop [task] through_group TaskGroup.__aexit__ [task] grouped leaf sleep": 0.5,
        "second_loop [task] through_task [task] awaited leaf sleep": 0.5,
        "second_loop [task] iterates produce leaf sleep": 0.5,
        "second_loop [task] through_task": 0.5,
    }
    # Some versions of TaskGroup, and uvloop's `run`, add a frame.
    chains = {
        re.sub(r" TaskGroup._aexit|run.<locals>.wrapper ", "", chain): seconds for chain, seconds in chains.items()
    }
    assert {chain: chains.get(chain) for chain in expected} == pytest.approx(expected, rel=0.4), chains


def test_await_chains_in_the_loops_of_two_threads(lab, python):
    assert_chains(lab.profile(CHAINS % "asyncio.run", python=python))


@pytest.mark.parametrize("version", ["3.11.0", "3.12.0", "3.13.0", "3.14.0"])
def test_the_first_releases_too(lab, version):
    assert_chains(lab.profile(CHAINS % "asyncio.run", python=interpreter(version)))


def test_uvloop_and_every_export(lab):
    recording = lab.profile("import uvloop" + CHAINS % "uvloop.run")
    assert_chains(recording)
    links = ["first_loop", "gathered", "second_loop", "awaited", "leaf"]
    assert_every_export_agrees(recording, links, "--metric", "task-wall")


def test_a_coroutine_counts_as_a_task_and_where_it_is_awaited(lab, python):
    source = """
        import asyncio, time, work
        async def both(seconds):
            start = time.perf_counter()
            await asyncio.sleep(seconds)
            work.spin(0.05)
            work.spent["both"] += time.perf_counter() - start
        async def main(as_task, directly):
            task = asyncio.create_task(both(as_task))
            await both(directly)
            await task
        async def orders(): await asyncio.gather(main(0.3, 0.6), main(0.6, 0.3))
        asyncio.run(orders())
        work.tell(work.spent)
    """
    recording = lab.profile(source, python=python)
    assert recording.seconds("--metric", "task-wall")["both"] == pytest.approx(recording.told["both"], rel=0.15)


@pytest.mark.parametrize("version", ["3.11", "3.13", "3.15"])
def test_many_tasks_are_subsampled_without_bias(lab, version):
    source = """
        import asyncio, work
        async def many(): await asyncio.sleep(100)
        async def few(): await asyncio.sleep(100)
        async def main():
            tasks = [asyncio.create_task(few() if number % 5 == 0 else many()) for number in range(5000)]
            await asyncio.sleep(0)
            work.ready()
            await asyncio.gather(*tasks)
        asyncio.run(main())
    """
    recording = lab.attach(lab.target(source, interpreter(version)).pid, seconds=1.5)
    report = recording.report("--metric", "task-wall")
    seconds, count = recording.seconds("--metric", "task-wall"), report["trust"]["samples"]
    assert seconds["few"] / report["total"] == pytest.approx(0.2, abs=5 * (0.16 / count) ** 0.5)
    assert report["total"] / report["elapsed"] == pytest.approx(5000, rel=0.1 + 5 / count**0.5)


@pytest.mark.parametrize("version", ["3.12", "3.15"])
def test_brief_tasks_are_not_undercounted(lab, version):
    source = """
        import asyncio, random, time, work
        async def brief():
            start = time.perf_counter()
            await asyncio.sleep(random.uniform(0.001, 0.004))
            work.spent["brief"] += time.perf_counter() - start
        async def spawn():
            while work.spent["brief"] < 12: await asyncio.create_task(brief())
        async def main(): await asyncio.gather(*(spawn() for _ in range(5)))
        asyncio.run(main())
        work.tell(work.spent)
    """
    recording = lab.profile(source, python=interpreter(version))
    (row,) = [row for row in recording.report("--metric", "task-wall")["rows"] if row["function"] == "brief"]
    # At five standard errors, where the interval has two.
    assert row["inclusive"] == pytest.approx(recording.told["brief"], abs=2.5 * (row["high"] - row["inclusive"]))


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_no_chain_joins_what_a_task_awaited_at_two_moments(lab, version):
    """Each coroutine is made at the address of its twin, every few microseconds."""
    source = """
        import asyncio, time
        async def left_leaf(): await asyncio.sleep(0)
        async def right_leaf(): await asyncio.sleep(0)
        async def left(): await left_leaf()
        async def right(): await right_leaf()
        async def turns(end):
            while time.monotonic() < end: await left(); await right()
        async def main(): await asyncio.gather(*(turns(time.monotonic() + 1.5) for _ in range(30)))
        asyncio.run(main())
    """
    seconds = collections.Counter()
    for stack, spent in lab.profile(source, python=interpreter(version)).folded("--metric", "task-wall"):
        seconds[len({frame[:4] for frame in stack} & {"left", "righ"})] += spent
    assert seconds[2] < 0.01 * seconds[1]


@pytest.mark.parametrize("run", ["asyncio.run", "uvloop.run"])
def test_the_call_that_blocks_a_server_is_named(lab, run):
    source = f"""
        import asyncio, time, uvloop, work
        async def serve(reader, writer):
            while line := await reader.readline():
                work.spin(0.002)
                await asyncio.sleep(0.003)
                if line == b"slow\\n":
                    time.sleep(0.08)
                if line == b"busy\\n":
                    sum(range(5_000_000))
                writer.write(line)
        async def main():
            server = await asyncio.start_server(serve, "127.0.0.1")
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            for line in [b"slow\\n", *[b"quick\\n"] * 20] * 4 + [b"busy\\n"]:
                writer.write(line)
                await reader.readline()
            writer.close()
            await asyncio.sleep(0.05)
        {run}(main())
    """
    recording = lab.profile(source)
    section = recording.done.stderr.partition("Blocking the event loop")[2].partition("Where tasks wait")[0]
    assert re.search(r"4 times, for up to (\d+) ms +app.py:7 +time.sleep\(0.08\)", section)
    assert re.search(r"once, for \d+ ms +app.py:9", section)
    blocking = recording.seconds("--metric", "loop-block")
    assert blocking.get("spin", 0) < 0.5 * recording.seconds()["spin"]


def test_greenlets_get_their_shares_and_the_hub_waits(lab):
    source = """
        from gevent import monkey; monkey.patch_all()
        import gevent, time, work
        def job(units):
            def compute(): work.spin(0.004 * units)
            compute.__code__ = compute.__code__.replace(co_qualname=f"compute{units}")
            compute.__name__ = f"compute{units}"
            for _ in range(25):
                before = time.thread_time()
                work.timed(compute)
                cpu[compute.__name__] += time.thread_time() - before
                time.sleep(0.04)
        cpu = work.Counter()
        gevent.joinall([gevent.spawn(job, units) for units in (1, 2, 3)], raise_error=True)
        work.tell([work.spent, cpu])
    """
    recording = lab.profile(source)
    for metric, truth in zip(["wall", "cpu"], recording.told, strict=True):
        recording.assert_matches(truth, recording.seconds("--metric", metric))
    assert recording.report()["trust"]["unread"] < 0.02 * recording.report()["trust"]["samples"]
    assert recording.report("--by", "state", "--focus", "^Hub.run$")["rows"][0]["function"].startswith(
        "waiting for disk"
    )


@pytest.mark.parametrize("version", ["3.13", "3.14", "3.15"])
def test_a_subinterpreter_is_told_apart(lab, version):
    source = """
        import _interpreters, threading, work
        code = "import time\\ndef inner():\\n end = time.monotonic() + 0.5\\n while time.monotonic() < end: pass\\ninner()"
        thread = threading.Thread(target=_interpreters.run_string, args=[_interpreters.create(), code])
        thread.start()
        work.spin(0.6)
        thread.join()
    """  # noqa: E501
    recording = lab.profile(source, python=interpreter(version))
    inside = recording.seconds("--label", "interpreter=1")
    assert inside["inner"] == pytest.approx(0.5, abs=recording.slack()) and "spin" not in inside
    assert recording.seconds("--metric", "gil-wait").get("inner", 0) < 0.05


def test_a_requests_awaits_count_towards_its_route(lab):
    source = """
        import asyncio, truthprof
        async def query(): await asyncio.sleep(0.3)
        async def app(scope, receive, send): await query()
        asyncio.run(truthprof.ASGIMiddleware(app)({"type": "http", "path": "/a", "method": "GET"}, None, None))
    """
    (route,) = lab.profile(source, python=sys.executable).report()["routes"]
    assert route["slowest"]["findings"][0]["function"] == "query"


@pytest.mark.parametrize("kind", ["type('Job', (asyncio.Task,), {})", "asyncio.tasks._PyTask"])
def test_tasks_of_other_classes(lab, kind):
    source = f"""
        import asyncio
        async def waits(): await asyncio.sleep(0.4)
        loop = asyncio.new_event_loop()
        loop.run_until_complete({kind}(waits(), loop=loop))
    """
    assert lab.profile(source).seconds("--metric", "task-wall")["waits"] == pytest.approx(0.4, rel=0.4)
