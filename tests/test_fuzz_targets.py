"""The fuzzers are not run here. This keeps their targets working, and tries again what they have found."""

import os
import struct

import pytest

from fuzz import memory
from fuzz.targets import TARGETS
from truthprof.fleet.clickhouse.connection import parse_address
from truthprof.probe import timing


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_are_accepted(name):
    target = TARGETS[name]
    seeds = target.seeds()
    for seed in seeds[-1:] if name in memory.TARGETS else seeds:  # Each of those would start an interpreter.
        assert target.check(seed)


def page(key, *cells):
    text = key.encode()
    padded = text + bytes(-len(text) % 8)
    return struct.pack(f"qq{len(padded)}s{len(cells)}q", len(text), 2 + len(padded) // 8 + len(cells), padded, *cells)


FOUND = {
    "a job that ends before it starts": ("mailbox", b"7 9000000 1000 \xff"),
    "a job without end": ("mailbox", b"7 0 %d \xff" % 10**30),
    "no such thread": ("event", b"%d 3.0 2.0 1.0 1 bytes rows" % 10**30),
    "a NUL in a name": ("ledger", page("calls\0f\0g\0a.py\0" + "3", 1)),
    "no such line": ("ledger", page(f"calls\0f\0a.py\0{10**30}", 1)),
    "an entry beyond its page": ("ledger", struct.pack("qq8s", 1, 2**50, b"k")),
    "fewer calls than none": ("ledger", page(f"{timing.TIMES}\0f\0a.py\0" + "3", *[-1] * timing.CELLS)),
    "a vast repetition": ("options", b"\0a{99999999999999999999}"),
    "a deep pattern": ("options", b"\0" + b"(" * 5000),
}


@pytest.mark.parametrize("name", FOUND)
def test_garbage_is_passed_over(name):
    target, data = FOUND[name]
    assert not TARGETS[target].check(data)


def test_a_password_need_not_be_utf_8():
    assert parse_address(os.fsdecode(b"clickhouse://me:\xff@host/db")).name == "clickhouse://host:8123/db"
