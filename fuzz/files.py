"""Targets for the files that truthprof opens."""

import contextlib
import functools
import gzip
import importlib
import json
import marshal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from google.protobuf import json_format

from fuzz.mutations import with_odd_member, with_odd_number
from fuzz.target import Target
from fuzz.views import can_be_shown
from truthprof.fleet.folder import Folder
from truthprof.fleet.pool import Pool
from truthprof.fleet.question import Question
from truthprof.formats import marshalled
from truthprof.formats.loading import load
from truthprof.formats.pprof_schema import ProfileMessage
from truthprof.formats.tprof.blocks import read_blocks
from truthprof.formats.tprof.digests import write_digest
from truthprof.formats.tprof.writer import Writer
from truthprof.model.profile import Profile

SUBJECT = Path(__file__).with_name("subject.py")
_MODES = [
    "--rate 200 --heap-mean 512KiB --tables --locks --counters --args work",
    "--rate 200 --trace work",
    "--callers",
]

# What other tools write, and truthprof does not.
_FOLDED = [
    b"# austin: 3.7.0\n# mode: full\nP1;T0:2f;a.py:main:3;a.py:f:9 120,0,4096\nP1;T0:2f;a.py:main:4 80,1,-64\n",
    b'process 7:"python a.py";thread (8): worker;main (a.py:3);f (lib.so) 5\ntid:9;a.py:f:2 4\n',
]
_CALLGRIND = (
    b"positions: instr line\nevents: Ir Time_(10ns)\nob=(1) a.out\nfl=(1) a.c\nfn=(1) main\n0x10 3 5 1\n"
    b"cfi=(2) b.c\ncfn=(2) f\ncalls=2 0x40 7\n+4 * 9 2\nfl=(2)\nfn=(2)\n0x40 7 9 2\ncfn=(1)\ncalls=1 0 0\n-1 +1 1\n"
)
_PERF = (
    b"python 7/8 [001] 10.5: 250000 cpu-clock:u:\n\t7f10 py::f:/a.py+0x6 (/tmp/perf-7.map)\n\t40 main (/bin/a)\n"
    b"  a.c:12\n\npython 7/9 [000] 10.7: 3 page-faults: 7f20 g+0x1 (/lib/b.so)\n"
)
_EVENTED = {
    "shared": {"frames": [{"name": "main", "file": "a.py", "line": 3}, {"name": "[self]"}]},
    "profiles": [
        {
            "type": "evented",
            "unit": "milliseconds",
            "events": [{"type": kind, "at": at, "frame": int(at in (1, 2))} for at, kind in enumerate("OOCC")],
        },
        {"type": "sampled", "unit": "bytes", "samples": [[0], []], "weights": [8, 1]},
    ],
}
_PYINSTRUMENT = {
    "duration": 2.5,
    "root_frame": {
        "function": "main",
        "time": 2.0,
        "children": [{"function": "f", "class_name": "A", "file_path": "a.py", "line_no": 3, "time": 1.5}],
    },
}
_SCALENE = {
    "elapsed_time_sec": 2.5,
    "files": {
        "a.py": {
            "lines": [{"lineno": 3, "line": "f()", "n_cpu_percent_c": 60, "n_sys_percent": 9, "n_malloc_mb": 2}],
            "functions": [{"lineno": 1, "line": "main"}],
        }
    },
    "stacks": [[["a.py <module>:9;", "a.py main:3;"], {"count": 4, "cpu_samples": 0.5}]],
}


@contextlib.contextmanager
def scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "input")


def write_blocks(path: Path, blocks: Iterable[Any]) -> None:
    with path.open("wb") as file:
        writer = Writer(file.fileno())
        for block in blocks:
            writer.append(block)


def _unpacked(path: Path) -> bytes:
    """A list of the blocks, without the checksums at which nearly every mutation would be stopped."""
    with path.open("rb") as file:
        blocks = list(read_blocks(file, path, salvage=False))
    for block in blocks:  # Many of a kind would only slow each try.
        del block.tables[6:], block.figures[40:]
    return msgspec.msgpack.encode(blocks)


@functools.cache
def _recorded(options: str) -> tuple[bytes, Profile]:
    with scratch_file() as path:
        command = [sys.executable, "-m", "truthprof", "run", "-o", str(path), *options.split()]
        subprocess.run([*command, "--", sys.executable, SUBJECT], input=b"", capture_output=True, check=True)
        return _unpacked(path), load(path)


def _digests() -> list[bytes]:
    profile, pool = _recorded(_MODES[0])[1], Pool()
    rows = len(profile.samples)
    pool.add_profile(profile, [{"service": "shop"}], np.zeros(rows, np.int64), np.ones(rows))
    facts = {"id": 1, "title": "", "started": 1e9, "provenance": profile.provenance, "process_keys": ["service"]}
    with scratch_file() as path, path.open("wb") as file:
        write_digest(pool.digest(profile.elapsed, **facts), file.fileno())
        return [_unpacked(path)]


def _exported(format: str) -> bytes:
    profile = _recorded(_MODES[1])[1]
    return b"".join(importlib.import_module(f"truthprof.formats.{format}").write(profile, "wall"))


def _check_file(data: bytes) -> bool:
    with scratch_file() as path:
        path.write_bytes(data)
        return can_be_shown(path)


def _check_blocks(data: bytes, in_store: bool = False) -> bool:
    try:
        blocks = msgspec.msgpack.decode(data, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return False
    with scratch_file() as path:
        if in_store:
            path = path.with_name("20010909T014640Z-0000000000000001.tprof")
        write_blocks(path, blocks)
        if in_store and (total := Folder(path.parent).ask(Question(0, 2e9, {}, ["service"])).digest("")):
            with path.with_name("total").open("wb") as file:
                write_digest(total, file.fileno())
        return can_be_shown(path)


def _mutate_blocks(data: bytes) -> bytes:
    return msgspec.msgpack.encode(with_odd_member(msgspec.msgpack.decode(data)))


def _mutate_json(data: bytes) -> bytes:
    return json.dumps(with_odd_member(json.loads(data))).encode()


def _mutate_pstats(data: bytes) -> bytes:
    return marshal.dumps(with_odd_member(marshalled.parse(data)), 2)


def _mutate_pprof(data: bytes) -> bytes:
    fields = json.loads(with_odd_number(json_format.MessageToJson(ProfileMessage.FromString(data)).encode()))
    return bytes(json_format.ParseDict(fields, ProfileMessage()).SerializeToString())


def _json(document: object) -> bytes:
    return json.dumps(document).encode()


TARGETS = {
    "tprof": Target(lambda: [_recorded(mode)[0] for mode in _MODES], _check_blocks, _mutate_blocks),
    "digest": Target(_digests, functools.partial(_check_blocks, in_store=True), _mutate_blocks),
    "folded": Target(lambda: [_exported("folded"), *_FOLDED], _check_file),
    "callgrind": Target(lambda: [_exported("callgrind"), _CALLGRIND], _check_file),
    "perf": Target(lambda: [_PERF], _check_file),
    "pprof": Target(lambda: [gzip.decompress(_exported("pprof"))], _check_file, _mutate_pprof),
    "pstats": Target(lambda: [_exported("pstats")], _check_file, _mutate_pstats),
    "speedscope": Target(lambda: [_exported("speedscope"), _json(_EVENTED)], _check_file, _mutate_json),
    "pyinstrument": Target(lambda: [_json(_PYINSTRUMENT)], _check_file, _mutate_json),
    "scalene": Target(lambda: [_json(_SCALENE)], _check_file, _mutate_json),
}
