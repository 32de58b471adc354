"""Reads this process's own tables, and holds the result against what the interpreter does with them."""

import os
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from truthprof.target.classes import Classes
from truthprof.target.hash_tables import Prober, TableReader
from truthprof.target.locate import find_runtime
from truthprof.target.memory_file import MemoryFile
from truthprof.target.objects import Objects


class Key:
    compared = 0

    def __init__(self, number, hashed):
        self.number, self.hashed = number, hashed

    def __hash__(self):
        return self.hashed

    def __eq__(self, other):
        Key.compared += 1
        return self.number == other.number


@pytest.fixture(scope="module")
def readers():
    runtime, memory = find_runtime(os.getpid()), MemoryFile(os.getpid())
    objects = Objects(memory, runtime.layout)
    classes = Classes(memory, objects, runtime.address)
    return objects, classes, TableReader(objects, classes.table_types())


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    hashes=st.lists(st.sampled_from([0, 1, 8, 1 << 20, -5, 1 << 60]) | st.integers(-(1 << 60), 1 << 60), max_size=120),
    deleted_every=st.integers(1, 6),
    make=st.sampled_from([set, dict.fromkeys]),
)
def test_size_and_comparisons_are_the_interpreters(readers, hashes, deleted_every, make):
    objects, classes, reader = readers
    keys = [Key(*pair) for pair in enumerate(hashes)]
    table = make(keys)
    for key in keys[1::deleted_every]:
        table.remove(key) if make is set else table.pop(key)
    Key.compared = 0
    assert all(Key(key.number, key.hashed) in table for key in table)
    needless, Key.compared = Key.compared - len(table), 0

    read = reader.read(id(table))
    key_type, lookups = Prober(objects, classes, read).measure(effort=100)
    assert (read.size, read.used, Key.compared) == (sys.getsizeof(table), len(table), 0)
    assert lookups.equals * len(table) == pytest.approx(needless)
    assert key_type.name.endswith("Key" if table else "[no keys]")
    assert read.size - read.waste <= sys.getsizeof(make(iter(table)))


def test_a_table_that_has_been_freed_is_not_read(readers):
    tables = [make(range(100)) for make in (set, dict.fromkeys) for _ in range(200)]
    addresses, reader = [*map(id, tables)], readers[2]
    assert all(map(reader.read, addresses))
    del tables[::2]
    assert not any(table and table.used == 100 for table in map(reader.read, addresses[::2]))
