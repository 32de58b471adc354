"""A Python process: its kernel threads, each joined to the thread states that it runs."""

import contextlib
import os
from collections import defaultdict
from typing import NamedTuple

from truthprof.target.code import CodeCache
from truthprof.target.interpreters import Interpreters
from truthprof.target.labels import Labels
from truthprof.target.locate import Runtime
from truthprof.target.locks import Locks
from truthprof.target.memory import ProcessMemory
from truthprof.target.objects import Objects
from truthprof.target.procfs import GONE, list_ids, namespace_ids
from truthprof.target.stack import StackReader
from truthprof.target.task import Task, open_task
from truthprof.target.threadstates import ThreadState, ThreadStates
from truthprof.target.variables import thread_name
from truthprof.target.waits import Waits


class Thread(NamedTuple):
    #: Its id as the process itself sees it.
    inner_tid: int
    task: Task
    reader: StackReader


class PythonProcess:
    def __init__(self, pid: int, runtime: Runtime) -> None:
        self.pid = pid
        self.objects = Objects(ProcessMemory(pid), runtime.layout)
        self.states = ThreadStates(self.objects, runtime)
        #: By inner id. Threads that run no Python are here too, with no states.
        self.threads: dict[int, Thread] = {}
        self.labels = Labels(self.objects)
        self._codes = CodeCache(self.objects)
        self._folder = f"/proc/{pid}/task"
        *outer_ids, self.main_tid = namespace_ids(pid)
        self._nested = bool(outer_ids)
        self._tid_before_fork = -1
        self._interpreters = Interpreters(self.objects, runtime.address)
        self.locks = Locks(self._codes)
        self.waits = Waits(pid, self.objects, self.locks, self._nested)

    def update(self) -> list[Thread]:
        """The threads that are new, or whose states have changed."""
        if not self.states.poll():
            return []
        if len(self.states.gil_holders) > 1 or len(self._interpreters) > 1:  # One may be new at an old address.
            self._interpreters.clear()
            for thread in self.threads.values():
                thread.reader.interpreter = None
        return self._bind()

    def find_native_threads(self) -> list[Thread]:
        """The new threads that the interpreter has not told us of."""
        if os.stat(self._folder).st_nlink - 2 == len(self.threads):  # noqa: PTH116
            return []
        return self._add_listed()

    def remove(self, thread: Thread) -> None:
        thread.task.close()
        del self.threads[thread.inner_tid]
        for state in thread.reader.states:
            self.states.forget(state)

    def name_of(self, thread: Thread) -> str | None:
        """Its name in `threading`, if that is known from its latest stack."""
        name = thread_name(self.objects, thread.reader)
        return "MainThread" if name is None and thread.inner_tid == self.main_tid else name

    def _bind(self) -> list[Thread]:
        owned: dict[int, list[ThreadState]] = defaultdict(list)
        for state in reversed(self.states.known.values()):
            owned[self.main_tid if state[2] == self._tid_before_fork else state[2]].append(state)
        owned.pop(0, None)
        changed = {}
        if unknown := (owned.keys() | {self.main_tid}) - self.threads.keys():
            added = self._add_listed() if self._nested else self._add(unknown)
            changed = {thread.inner_tid: thread for thread in added}
        strangers = [tid for tid in owned if tid not in self.threads]
        if self.objects.layout.minor == 11 and len(strangers) == 1 and self.main_tid not in owned:
            # The first 3.11 releases leave the parent's thread id in a forked child.
            self._tid_before_fork = strangers.pop()
            owned[self.main_tid] = owned[self._tid_before_fork]
        for tid in strangers:
            for state in owned[tid]:
                self.states.forget(state)
        for tid, thread in self.threads.items():
            if (states := owned.get(tid, [])) != thread.reader.states:
                thread.reader.states = states
                changed[tid] = thread
        return list(changed.values())

    def _add_listed(self) -> list[Thread]:
        return self._add(list_ids(self._folder) - {thread.task.tid for thread in self.threads.values()})

    def _add(self, tids: set[int]) -> list[Thread]:
        added = []
        for tid in sorted(tids):
            with contextlib.suppress(*GONE):
                inner_tid = namespace_ids(tid)[-1] if self._nested else tid
                added.append(
                    Thread(
                        inner_tid, open_task(self.pid, tid), StackReader(self._codes, self.labels, self._interpreters)
                    )
                )
                self.threads[inner_tid] = added[-1]
        return added
