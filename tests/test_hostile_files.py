"""Damaged, cyclic and oversized files in other tools' formats get a message, and never a crash or a hang."""

import gzip
import json
import marshal
import pickle
import random
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from harness import Recording, assert_refused
from made_up import made_up_window

from fuzz.files import write_blocks
from truthprof.errors import TruthprofError
from truthprof.formats.loading import MAX_SIZE
from truthprof.formats.pprof_schema import ProfileMessage, SampleMessage
from truthprof.formats.tprof.digests import write_digest
from truthprof.formats.tprof.schema import Block, DigestFacts
from truthprof.model.digest import Sum
from truthprof.model.traces import Trace

VERSION_1 = Recording(Path(__file__).parent / "recordings/version-1.tprof")
KEY = ("a.py", 1, "f")


def speedscope(**profile):
    return json.dumps(
        {"shared": {"frames": [{"name": "f"}] * 2}, "profiles": [{"unit": "seconds", **profile}]}
    ).encode()


def pprof(inlined=0, **sample):
    parts = {"sample_type": [{"type": 1, "unit": 1}], "function": [{"id": 1}], "string_table": [b"", b"count"]}
    parts["location"] = [{"id": 1, "line": [{"function_id": 1}] * inlined}]
    return ProfileMessage(sample=[SampleMessage(**sample).SerializeToString()], **parts).SerializeToString()


def scalene(lines, stacks):
    module = {"lines": [{"lineno": n, "line": "", "n_malloc_mb": 1} for n in range(lines)]}
    ways = [[["a.py f:0"] * 2000, {"count": 1}]] * stacks
    return json.dumps({"elapsed_time_sec": 1, "files": {"a.py": module}, "stacks": ways}).encode()


def digest(path, weight, variance=0.0, elapsed=60.0):
    window = made_up_window(1, 1e9, [{}])
    window.sums[Sum.WEIGHT], window.sums[Sum.VARIANCE] = weight, variance
    with path.open("wb") as file:
        write_digest(replace(window, elapsed=elapsed), file.fileno())
    return Recording(path)


REFUSED = {
    "no weight": (b"a;b 1\na;c\n", "line 2 ends in 'a;c'"),
    "ambiguous number": (b"a;b 1,234\n", "line 1 ends in '1,234'"),
    "negative": (b"a;b 1\na -3\n", "line 2 has a negative weight"),
    "infinite": (b"a;b 1\na 1e999\n", "absurd"),
    "centuries": (speedscope(type="sampled", samples=[[0]], weights=[1e12]), "absurdly large"),
    "not a number": (b"a;b 1\na nan\n", "absurd"),
    "difference": (b"a;b 1 2\na;c 3 4\n", "two numbers"),
    "nothing": (b"a;b 0\n", "no samples"),
    "too deep": (b"a;" * 300_000 + b"b 1\n", "deeper than the limit"),
    "UTF-16": ("a;b 1\n".encode("utf-16"), "save it as UTF-8"),
    "perf.data": (b"PERFILE2" + bytes(99), "perf script"),
    "other JSON": (b'{"a": 1}', "not a truthprof recording, nor"),
    "cut JSON": (speedscope(type="sampled")[:-9], "as JSON.*truncated"),
    "deep JSON": (b'{"root_frame":' + b"[" * 10**6, "nested too deeply"),
    "missing frame": (speedscope(type="sampled", samples=[[2]], weights=[1]), "frame that the file lacks"),
    "missing weight": (speedscope(type="sampled", samples=[[0]]), "differ in number"),
    "crossed events": (
        speedscope(type="evented", events=[{"type": t, "at": 0, "frame": f} for t, f in [("O", 0), ("C", 1)]]),
        "not the innermost",
    ),
    "missing location": (pprof(location_id=[2], value=[1]), "location that the file lacks"),
    "extra value": (pprof(location_id=[1], value=[1, 2]), "wrong number of values"),
    "vast inlining": (pprof(4000, location_id=[1] * 4000, value=[1]), "the limit for its size"),
    "vast loop": (scalene(lines=2500, stacks=4), "the limit for its size"),
    "endless": (b'{"duration": 1e308, "root_frame": {"function": "f", "time": 1}}', "duration is negative or absurd"),
    "cut gzip": (gzip.compress(b"a;b 1\n" * 999)[:-9], "truncated or damaged gzip"),
    "gzip in gzip": (gzip.compress(gzip.compress(b"a;b 1\n")), "not a truthprof recording"),
    "code": (marshal.dumps({KEY: compile("1", "", "eval")}), "other than plain data"),
    "holds itself": (b"\xfb)\x03NNNr" + struct.pack("<i", 0) + b"0", "refers to itself"),
    "vast tuple": (b"{)\x03NNN(" + struct.pack("<i", 2**31 - 1), "tuple of"),
    "shared table": (marshal.dumps(dict.fromkeys([KEY, ("b.py", 1, "g")], (1, 1, 1.0, 1.0, {}))), "already used"),
    "unknown name": (b"events: Ir\nfn=(7)\n1 5\n", "line 2 makes no sense"),
    "cut callgrind": (b"creator: callgrind-3\nevents: Ir\nfn=f\n1 5\n", "truncated"),
    "stray text": (b"python 12 1.5: 9 cycles:\n\tff f (/a)\nWhat is this?\n", "line 3 is neither"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(lab, name):
    content, cause = REFUSED[name]
    lab.out.write_bytes(content)
    with pytest.raises(TruthprofError, match=cause):
        Recording(lab.out).report()


def test_a_bomb_and_an_oversized_file(lab):
    lab.out.write_bytes(gzip.compress(b"a;b 123\n" * (1 << 20)) * 2000)
    assert_refused(lab.truthprof("report", lab.out), "more than 512 MiB")
    with lab.out.open("wb") as file:
        file.truncate(MAX_SIZE + 1)
    assert_refused(lab.truthprof("report", lab.out), "more than 512 MiB")


@pytest.mark.parametrize(
    "blocks",
    [
        [Block(strings=[bytes(1 << 20)])] * 50,
        [Block(strings=[b"f"], frames=[(0, 0, 0, 1, 2**63, 1, 0, 0)])],
        [Block(threads=[(1, 2**63, 0)])],
        [Block(traces=[Trace(b"\xff", b"a.py", 1, 0, 0, 0, 0, 0, 0, [])])],
        [Block(digest=DigestFacts(1, [], [], 0, np.nan, None))],
        [Block(strings=[b"gc"], digest=DigestFacts(1, [(0, "seconds", None)], [], 0, None, None))],
    ],
    ids=["bomb", "line", "thread id", "name", "cost", "a part without its whole"],
)
def test_absurd_blocks_with_good_checksums(lab, blocks):
    write_blocks(lab.out, blocks)
    with pytest.raises(TruthprofError, match="damaged"):
        Recording(lab.out).report()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("least", [5e-324, 1e-100, 1e-29])
def test_vanishing_weights_overflow_nowhere(lab, least):
    weights = np.resize([least, 1], made_up_window(1, 1e9, [{}]).sums.shape[1])
    assert digest(lab.out, weights, variance=1e30).report()["total"] > 0


def test_centuries_in_pprof(lab):
    exported = lab.folder / "out.pprof"
    fleet = digest(lab.out, weight=1e10)
    fleet.output("export", "-o", exported)
    message = ProfileMessage.FromString(gzip.decompress(exported.read_bytes()))
    assert message.string_table[message.sample_type[0].unit] == b"milliseconds"
    total = sum(SampleMessage.FromString(sample).value[0] for sample in message.sample)
    assert total / 1e3 == pytest.approx(fleet.report()["total"])
    with pytest.raises(TruthprofError, match="too large for pprof"):
        digest(lab.out, weight=1e30).output("export", "-o", exported)
    with pytest.raises(TruthprofError, match="damaged"):
        digest(lab.out, weight=1, elapsed=1e12).output("export", "-o", exported)


@pytest.mark.filterwarnings("error")
def test_aeons_in_a_chrome_trace(lab):
    events = json.loads(digest(lab.out, weight=1e20).output("export", "--format", "chrome"))["traceEvents"]
    assert min(event["dur"] for event in events if event["ph"] == "X") >= 0.99e26


def test_a_thread_with_an_endless_number(lab):
    events = [{"type": kind, "at": at, "frame": 0} for at, kind in enumerate("OC")]
    lab.out.write_bytes(speedscope(type="evented", name="1" * 300_000 + "x", events=events))
    assert "</html>" in Recording(lab.out).output("report", "--html", "-")


def test_a_pickle_is_not_run(lab):
    class Trap:
        def __reduce__(self):
            return open, (str(lab.folder / "sprung"), "w")

    for protocol in (0, pickle.HIGHEST_PROTOCOL):
        lab.out.write_bytes(pickle.dumps(Trap(), protocol))
        assert lab.truthprof("report", lab.out).returncode
    assert not (lab.folder / "sprung").exists()


def test_a_call_graph_with_cycles_and_countless_paths(lab):
    layers = [[("a.py", layer, f"f{layer}_{side}") for side in "ab"] for layer in range(300)]
    table = {
        key: (1, 1, 0.5, 9.0, dict.fromkeys(layers[depth - 1], (1, 1, 0.25, 4.5)))
        for depth, layer in enumerate(layers)
        for key in layer
    }
    lab.out.write_bytes(marshal.dumps(table, 2))
    rows = Recording(lab.out).report()["rows"]
    assert [row["self"] for row in rows] == pytest.approx([0.5] * 600)
    assert max(row["inclusive"] for row in rows) <= 300 * (1 + 1e-9)


@pytest.mark.parametrize("format", ["folded", "speedscope", "pprof", "pstats", "callgrind"])
def test_random_damage_never_crashes(lab, format):
    VERSION_1.output("export", "--format", format, "-o", lab.out)
    whole, chance, refused = lab.out.read_bytes(), random.Random(3), 0
    whole = gzip.decompress(whole) if format == "pprof" else whole
    for _ in range(120):
        place = chance.randrange(len(whole))
        insert = chance.choice([bytes([chance.randrange(256)]), b"9" * 30, b"-", b"\n", b""])
        lab.out.write_bytes(whole[:place] + insert + whole[place + chance.choice([0, 1, 1, 9, len(whole)]) :])
        try:
            assert "shares are of" in Recording(lab.out).output("report")
        except TruthprofError:
            refused += 1
    assert refused > 5
