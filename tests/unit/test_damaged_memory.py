"""Replays a real stack from a memory whose contents a test can spoil."""

import asyncio
import os
import random
import threading
import time
from array import array

import pytest
from harness import eventually

import truthprof
from truthprof.model.vocabulary import UNREAD
from truthprof.target.classes import Classes
from truthprof.target.code import CodeCache
from truthprof.target.elf import Library, references
from truthprof.target.interpreters import Interpreters
from truthprof.target.labels import Labels
from truthprof.target.locate import find_runtime
from truthprof.target.locks import Locks
from truthprof.target.memory import SPAN, ProcessMemory, Unreadable
from truthprof.target.memory_file import MemoryFile
from truthprof.target.objects import Objects
from truthprof.target.stack import StackReader
from truthprof.target.tasks import Tasks
from truthprof.target.threadstates import RuntimeLost, ThreadStates


class SpoiltMemory:
    """This process's own memory, with words replaced at random at the given rate."""

    def __init__(self):
        self.rate, self._chance, self._real = 0, random.Random(1), ProcessMemory(os.getpid())

    def read(self, address, size):
        data, chance = bytearray(self._real.read(address, size)), self._chance
        for start in range(0, min(size, 8192) - 7, 8):
            if chance.random() < self.rate:
                word = chance.choice([0, 1, 2**64 - 1, chance.getrandbits(64), address + start, address])
                data[start : start + 8] = word.to_bytes(8, "little")
        return bytes(data)

    def gather(self, spans, size):
        data = b""
        for span in SPAN.iter_unpack(spans):
            try:
                data += self.read(*span)
            except Unreadable:
                break
        return memoryview(data)


@pytest.fixture
def parked_thread():
    gate = threading.Lock()
    gate.acquire()

    def descend(depth):
        return descend(depth - 1) if depth else gate.acquire()

    thread = threading.Thread(target=descend, args=[40])
    thread.start()
    time.sleep(0.1)
    yield thread
    gate.release()
    thread.join()


@pytest.mark.parametrize("rate", [0.002, 0.02, 0.3])
def test_garbage_never_raises_and_the_reader_recovers(parked_thread, rate):
    memory, runtime = SpoiltMemory(), find_runtime(os.getpid())
    objects = Objects(memory, runtime.layout)
    codes = CodeCache(objects)
    states, reader = (
        ThreadStates(objects, runtime),
        StackReader(codes, Labels(objects), Interpreters(objects, runtime.address)),
    )
    states.poll()
    reader.states = [state for state in states.known.values() if state[2] == parked_thread.native_id]
    assert reader.read(time.monotonic_ns())
    truth = list(reader.sites)
    assert sum(site[0].endswith("descend") for site in truth if site) == 41

    memory.rate, failures = rate, 0
    for _ in range(300):
        if not reader.read(time.monotonic_ns()):
            failures += 1
            assert UNREAD in [site[0] for site in reader.sites if site]
        try:
            states.rescan()
            states.poll()
        except RuntimeLost:
            states = ThreadStates(objects, runtime)
    assert failures

    memory.rate = 0
    assert reader.read(time.monotonic_ns() + 10**9)
    assert [site and site[2] for site in reader.sites] == [site and site[2] for site in truth]
    codes.clear()  # A name is read once, since a live string cannot change.
    assert reader.read(time.monotonic_ns() + 2 * 10**9)
    assert [site and site[:3] for site in reader.sites] == [site and site[:3] for site in truth]


@pytest.mark.parametrize("rate", [0.002, 0.02, 0.2])
def test_garbage_in_tasks_labels_and_locks_never_raises(rate):
    memory, runtime, lock = SpoiltMemory(), find_runtime(os.getpid()), threading.Lock()
    objects = Objects(memory, runtime.layout)
    codes, states, tasks = CodeCache(objects), ThreadStates(objects, runtime), Tasks(objects, runtime)
    reader, locks = StackReader(codes, Labels(objects), Interpreters(objects, runtime.address)), Locks(codes)

    def look():
        reader.read(time.monotonic_ns())
        locks.awaited(reader, 0), locks.owner(id(lock))
        return len(tasks.sample(20)), reader.labels, locks.is_held_by(id(lock), reader)

    async def main():
        waiting = asyncio.gather(*(asyncio.sleep(100) for _ in range(5)), return_exceptions=True)
        await asyncio.sleep(0)
        with lock, truthprof.label(a=1):
            inside.set()
            gate.acquire()
        waiting.cancel()

    inside, gate, thread = threading.Event(), threading.Lock(), threading.Thread(target=lambda: asyncio.run(main()))
    with gate:
        thread.start()
        inside.wait()
        states.poll()
        reader.states = [state for state in states.known.values() if state[2] == thread.native_id]
        whole = 5, "\0a=1\0", True
        eventually(lambda: look() == whole)
        memory.rate = rate
        assert {look() for _ in range(300)} != {whole}
    thread.join()


def test_a_class_without_bases_is_unreadable():
    runtime, memory = find_runtime(os.getpid()), MemoryFile(os.getpid())
    read, length = memory.read, id(dict.__mro__) + runtime.layout.object_size
    memory.read = lambda address, size: bytes(size) if address == length else read(address, size)
    with pytest.raises(Unreadable):
        Classes(memory, Objects(memory, runtime.layout), runtime.address).table_types()


@pytest.mark.parametrize("tags", [[8, 24], [7, 4096, 8, 20]], ids=["a size with no table", "a ragged table"])
def test_a_damaged_dynamic_section_is_unreadable(tags):
    section, table = array("Q", [*tags, 0, 0]), array("Q", [0] * 3)
    if 7 in tags:
        section[1] = table.buffer_info()[0]
    with pytest.raises(Unreadable):
        list(references(ProcessMemory(os.getpid()), Library(0, 0, section.buffer_info()[0], 0, 0), ["free"]))
