"""`truthprof.Event`."""

import math

import pytest
from harness import interpreter

import truthprof
from truthprof import Event

PROGRAM = """
    import os, random, threading
    from truthprof import Event
    packed, rows = Event("compress", unit="bytes", mean=1 << 20), Event("wall", unit="rows")
    def small():
        for _ in range(200_000): packed.record(1000)
    def large(): packed.record(50_000_000)
    def counts():
        for _ in range(100_000): rows.record()
    random.seed(1)
    if not (child := os.fork()):
        large()
        os._exit(0)
    threads = [threading.Thread(target=small) for _ in range(2)]
    [thread.start() for thread in threads], counts(), [thread.join() for thread in threads], os.wait()
    print(random.random())
"""


@pytest.mark.parametrize("version", ["3.11", "3.14t", "3.15"])
def test_events_become_metrics_with_stacks(lab, version):
    lab.use_checkout()
    recording = lab.profile(PROGRAM, python=interpreter(version))
    assert recording.done.stdout == lab.call(interpreter(version), "app.py").stdout
    report = recording.report("--metric", "compress")
    rows = {row["function"]: row for row in report["rows"]}
    assert report["unit"] == "bytes"
    assert rows["large"]["self"] == 50e6
    assert rows["small"]["self"] == pytest.approx(400e6, abs=5 * math.sqrt(400e6 * 2**20))
    assert rows["small"]["high"] - rows["small"]["low"] == pytest.approx(4 * math.sqrt(400e6 * 2**20), rel=0.25)
    counted = recording.report("--metric", "event:wall")
    assert counted["low"] - 2 * (counted["high"] - counted["low"]) < 100_000 < 3 * counted["high"] - 2 * counted["low"]
    assert "compress" in recording.done.stderr
    assert not [name for name in recording.seconds() if name.startswith(("Event.record", "Line", "[probe"))]


def test_a_profiled_block_sees_them_from_its_start():
    event = Event("query", unit="seconds", mean=0.01)
    event.record(1)
    with truthprof.profile() as recording, truthprof.label(table="orders"):
        event.record(2), event.record(-1), event.record(math.nan), event.record(math.inf)
    assert recording.result.label(table="orders").total("query") == 2


@pytest.mark.parametrize("arguments", [[""], ["a\nb"], [3], ["a", "bytes", 0], ["a", "bytes", math.nan]])
def test_a_bad_definition_is_refused(arguments):
    with pytest.raises(ValueError, match="an event's"):
        Event(*arguments)
