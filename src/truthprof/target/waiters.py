"""Reads the stacks of threads that wait for us in a probe."""

import contextlib
import time

from truthprof.target.code import UNREAD_SITE, CodeCache, Site
from truthprof.target.interpreters import Interpreters
from truthprof.target.labels import Labels
from truthprof.target.layout import record_at
from truthprof.target.locate import Runtime, find_runtime
from truthprof.target.memory import ProcessMemory, Unreadable
from truthprof.target.objects import Objects
from truthprof.target.procfs import GONE, list_ids, namespace_ids
from truthprof.target.stack import StackReader

_MOST_THREADS, _ATTEMPTS = 256, 3


def runtime_of(pid: int, expected_at: int | None = None) -> Runtime:
    """Of a process that is known to run Python. It may look dead for an instant, as a thread starts or ends."""
    for _ in range(_ATTEMPTS):
        if runtime := find_runtime(pid, expected_at):
            return runtime
    raise Unreadable


class Waiters:
    def __init__(self, pid: int, runtime: Runtime) -> None:
        self.objects = objects = Objects(ProcessMemory(pid), runtime.layout)
        self.nested = len(namespace_ids(pid)) > 1
        self._pid = pid
        self._parts = CodeCache(objects), Labels(objects), Interpreters(objects, runtime.address)
        self._identity = record_at((runtime.layout.state_interp, "Q"), (runtime.layout.state_tid, "Q"))
        self._threads: dict[tuple[int, int], tuple[int, StackReader]] = {}

    def read(self, inner_tid: int, state: int) -> tuple[int, list[Site | None], str]:
        """The thread's id as we see it, its sites and its labels. `state` is 0 for a thread that runs no Python."""
        for _ in range(2):
            tid, reader = self._threads.get((inner_tid, state)) or self._add(inner_tid, state)
            reader.read(time.monotonic_ns())
            if not reader.stale:
                return tid, reader.sites.copy(), reader.labels
            del self._threads[inner_tid, state]
        return tid, [UNREAD_SITE], ""

    def _add(self, inner_tid: int, state: int) -> tuple[int, StackReader]:
        if len(self._threads) >= _MOST_THREADS:
            self._threads.clear()
        reader = StackReader(*self._parts)
        with contextlib.suppress(Unreadable):
            interpreter, its_tid = self.objects.members(self._identity, state)
            reader.states = [(state, interpreter, its_tid)]
        found = self._threads[inner_tid, state] = self._outer_tid(inner_tid) if self.nested else inner_tid, reader
        return found

    def _outer_tid(self, inner_tid: int) -> int:
        for tid in list_ids(f"/proc/{self._pid}/task"):
            with contextlib.suppress(*GONE):
                if namespace_ids(tid)[-1] == inner_tid:
                    return tid
        return inner_tid
