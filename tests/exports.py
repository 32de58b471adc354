"""Reads a recording's export in each format back, as seconds by function."""

import collections
import csv
import json

import pytest
from harness import Recording


def _imported(path):
    return Recording(path).seconds(*["--unit", "us"] * (path.name == "folded"))


def _csv(path):
    with path.open(newline="") as file:
        return _added((row["function"], float(row["inclusive"])) for row in csv.DictReader(file))


def _chrome(path):
    events = json.loads(path.read_bytes())["traceEvents"]
    return _added((event["name"], event["dur"] / 1e6) for event in events if event["ph"] == "X")


def _firefox(path):
    pairs = []
    for thread in json.loads(path.read_bytes())["threads"]:
        stacks, samples = thread["stackTable"], thread["samples"]
        names = [thread["stringArray"][thread["funcTable"]["name"][f]] for f in thread["frameTable"]["func"]]
        for stack, milliseconds in _added(zip(samples["stack"], samples["weight"], strict=True)).items():
            while stack is not None:
                pairs.append((names[stacks["frame"][stack]], milliseconds / 1000))
                stack = stacks["prefix"][stack]
    return _added(pairs)


def _added(pairs):
    totals = collections.Counter()
    for key, amount in pairs:
        totals[key] += amount
    return totals


READERS = dict.fromkeys(["folded", "speedscope", "pprof", "pstats", "callgrind"], _imported)
READERS |= {"csv": _csv, "chrome": _chrome, "firefox": _firefox}


def assert_every_export_agrees(recording, functions, *options):
    """On the inclusive time of functions that do not recurse."""
    truth = recording.seconds(*options)
    for format, read in READERS.items():
        recording.output("export", "--format", format, "-o", path := recording.path.with_name(format), *options)
        seconds = read(path)
        found = {name: seconds.get(name) for name in functions}
        assert found == pytest.approx({name: truth[name] for name in functions}, abs=1e-3), format
