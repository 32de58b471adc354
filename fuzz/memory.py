"""Targets for what reads another process. They hold that garbage gives nothing worse than `Unreadable`."""

import contextlib
import functools
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from fuzz.files import SUBJECT
from fuzz.image import Image, with_another_patch
from fuzz.target import Target
from truthprof.model.hash_tables import KeyType, Lookups
from truthprof.target import elf
from truthprof.target.classes import Classes
from truthprof.target.code import CodeCache, Site
from truthprof.target.hash_tables import Prober, TableReader
from truthprof.target.interpreters import Interpreters
from truthprof.target.labels import Labels
from truthprof.target.linetable import position_of
from truthprof.target.locate import Runtime
from truthprof.target.locks import Locks
from truthprof.target.memory import ProcessMemory, Unreadable
from truthprof.target.objects import Objects
from truthprof.target.stack import StackReader
from truthprof.target.tasks import Tasks
from truthprof.target.threadstates import RuntimeLost, ThreadStates
from truthprof.target.variables import describe_call, local_variables, thread_name
from truthprof.target.waiters import runtime_of

_ROOT = Path(__file__).parent.parent
#: An input's first byte picks one.
PYTHONS = sorted(_ROOT.glob(".pythons/3.1[1-9]*/bin/python")) or [Path(sys.executable)]


class _Subject(NamedTuple):
    image: Image
    runtime: Runtime
    #: As the program printed them.
    addresses: dict[str, Any]


#: It reads the subject, and gives what it found.
Look = Callable[[_Subject, Objects], object]


def _threads(subject: _Subject, objects: Objects) -> object:
    codes, states, labels = CodeCache(objects), ThreadStates(objects, subject.runtime), Labels(objects)
    locks, lock, found = Locks(codes), subject.addresses["lock"], list[object]()
    with contextlib.suppress(RuntimeLost):
        states.poll()
        states.poll()
    for state in states.known.values():
        reader = StackReader(codes, labels, Interpreters(objects, subject.runtime.address))
        reader.states = [state]
        for _ in range(2):  # The second finds the first's work in caches.
            reader.read(time.monotonic_ns())
        found += [_lines(reader.sites), reader.labels, reader.entries(), reader.held_gil, thread_name(objects, reader)]
        found += [locks.awaited(reader, 0), locks.owner(lock), locks.is_held_by(lock, reader)]
        with contextlib.suppress(Unreadable):
            found += [(describe_call(objects, f), local_variables(objects, f)) for f in list(reader.activations())[:2]]
    return [*found, labels.take_messages()]


def _tasks(subject: _Subject, objects: Objects) -> object:
    return [(_lines(task.sites), task.labels) for task in Tasks(objects, subject.runtime).sample(20)]


def _tables(subject: _Subject, objects: Objects) -> object:
    classes, found = Classes(subject.image, objects, subject.runtime.address), list[object]()  # type: ignore[arg-type]
    with contextlib.suppress(Unreadable):
        reader = TableReader(objects, classes.table_types())
        for table in filter(None, map(reader.read, subject.addresses["tables"])):
            found += [reader.likely_key_class(table), measured := Prober(objects, classes, table).measure(1)]
            msgspec.msgpack.decode(msgspec.msgpack.encode(measured), type=tuple[KeyType, Lookups])
    return found


def _libraries(subject: _Subject, objects: Objects) -> object:
    with contextlib.suppress(Unreadable):
        libraries = list(dict(elf.libraries_with(objects.memory, subject.addresses["library"])).values())
        return [found for each in libraries[:4] for found in elf.references(objects.memory, each, ["malloc", "free"])]
    return None


def _lines(sites: list[Site | None]) -> list[tuple[str, int]]:
    return [(site[0], position_of(site[3], site[2], site[4]).line) for site in sites if site]


def _take(look: Look, subject: _Subject) -> object:
    state = random.getstate()
    random.seed(0)  # Readers that sample must keep to the pages that were copied.
    try:
        return look(subject, Objects(subject.image, subject.runtime.layout))
    finally:
        random.setstate(state)


@functools.cache
def _captured(look: Look, python: Path) -> tuple[_Subject, object]:
    environment = os.environ | {"PYTHONPATH": str(_ROOT / "src"), "PYTHONHASHSEED": "0"}
    with subprocess.Popen([python, SUBJECT], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout
        addresses = json.loads(process.stdout.readline())
        subject = _Subject(Image(ProcessMemory(process.pid)), runtime_of(process.pid), addresses)
        found = _take(look, subject)
    subject.image.source = None
    return subject, found


def _target(look: Look) -> Target:
    def check(data: bytes) -> bool:
        """Accepted if the reader still finds what it found in the process."""
        subject, truth = _captured(look, PYTHONS[sum(data[:1]) % len(PYTHONS)])
        subject.image.spoil(data[1:])
        return bool(truth) and _take(look, subject) == truth

    return Target(lambda: [bytes([number]) for number in range(len(PYTHONS))], check, with_another_patch)


TARGETS = {
    "threads": _target(_threads),
    "tasks": _target(_tasks),
    "tables": _target(_tables),
    "elf": _target(_libraries),
}
