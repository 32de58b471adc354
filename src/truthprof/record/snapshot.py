"""Looks at every thread of a live process, once or a few times, without making a recording."""

import contextlib
import random
import time
from collections.abc import Iterable
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.model.vocabulary import NO_PYTHON_FRAME, Cause, State
from truthprof.record.capture import Capture
from truthprof.record.kernel import allow_many_files
from truthprof.record.modes import open_capture
from truthprof.record.options import Options
from truthprof.record.preflight import require_python
from truthprof.record.priority import become_punctual
from truthprof.record.sources import Sources
from truthprof.target.access import describe_failure
from truthprof.target.code import Site
from truthprof.target.linetable import position_of
from truthprof.target.process import PythonProcess, Thread
from truthprof.target.procfs import GONE
from truthprof.target.stack import StackReader
from truthprof.target.threadstates import RuntimeLost
from truthprof.target.variables import local_variables
from truthprof.target.waits import Wait

_LONGEST_PERIOD, _USUAL_DURATION, _SHORTEST_PERIOD = 0.2, 3.0, 0.002


class LiveFrame(NamedTuple):
    function: str
    file: str
    line: int
    source: str
    variables: dict[str, str]


class ThreadSnapshot(NamedTuple):
    tid: int
    name: str
    state: State
    #: Root first.
    frames: list[LiveFrame]
    cause: Cause
    #: The system call that it waits in, and the thread that holds the lock or the GIL that it waits for.
    call: str
    holder: int | None = None


def take_pauses(pid: int, count: int, with_locals: bool, options: Options) -> list[list[ThreadSnapshot]]:
    """Fewer than `count` if the process ends first. Leaves our own scheduling changed."""
    runtime = require_python(pid)
    camera = _Camera(open_capture(options.capture), with_locals)
    camera.sources.add_process(pid, ran_before=True)
    allow_many_files()
    become_punctual(options.priority)
    period = max(min(_USUAL_DURATION / count, _LONGEST_PERIOD), _SHORTEST_PERIOD) if count > 1 else 0
    pauses, began = [], time.monotonic()
    try:
        process = PythonProcess(pid, runtime)
        for index in range(count):
            time.sleep(max(began + (index + random.random()) * period - time.monotonic(), 0))
            pauses.append(camera.pause(process))
    except (OSError, RuntimeLost, TruthprofError) as failure:
        if problem := describe_failure(pid, failure):
            raise TruthprofError(f"cannot sample process {pid}: {problem}") from None
    if not any(pauses):
        raise TruthprofError(f"process {pid} ended before it could be read")
    return pauses


class _Camera:
    def __init__(self, capture: Capture, with_locals: bool) -> None:
        self.sources = Sources()
        self._capture, self._with_locals = capture, with_locals
        #: The threads of a pool are all at the same few.
        self._places: dict[Site, tuple[str, str, int, str]] = {}

    def pause(self, process: PythonProcess) -> list[ThreadSnapshot]:
        self._capture.arrived = time.monotonic_ns()
        process.states.rescan()
        process.update()
        seen = {}
        threads = [thread for thread in process.threads.values() if thread.reader.states]
        for thread in threads:
            with contextlib.suppress(*GONE):
                seen[thread] = self._snapshot(process, thread)
        holders = {wait: _holder(process, seen, wait) for wait in {wait for _, wait in seen.values()}}
        return [snapshot._replace(holder=holders[wait]) for snapshot, wait in seen.values()]

    def _place(self, pid: int, site: Site) -> tuple[str, str, int, str]:
        if site not in self._places:
            function, file, first_line, linetable, instruction, _ = site
            line = position_of(linetable, first_line, instruction).line
            self._places[site] = function, file, line, self.sources.line(pid, file, line)
        return self._places[site]

    def _snapshot(self, process: PythonProcess, thread: Thread) -> tuple[ThreadSnapshot, Wait]:
        reader, task = thread.reader, thread.task
        variables: list[dict[str, str]] = []

        def read(now: int) -> bool:
            whole = reader.read(now)
            variables[:] = [
                local_variables(process.objects, frame) for frame in reader.activations() if self._with_locals
            ]
            return whole

        seen = self._capture.observe(task, task.schedstat(), None, read, follow=True)
        assert not isinstance(seen, int)
        if not seen.proof:
            reader.give_up()
            variables.clear()
        frames = []
        for site in reader.sites:
            if site:
                frames.append(LiveFrame(*self._place(process.pid, site), variables.pop() if variables else {}))
        name = process.name_of(thread) or task.name()
        wait = (seen.state is State.WAITING and process.waits.of(task, reader)) or Wait(reader.cause)
        frames = frames or [LiveFrame(NO_PYTHON_FRAME, "", 0, "", {})]
        return ThreadSnapshot(task.tid, name, seen.state, frames, wait.cause, wait.call), wait


def _holder(process: PythonProcess, threads: Iterable[Thread], wait: Wait) -> int | None:
    if not wait.resource:
        return None
    owner = process.locks.owner(wait.resource) if wait.cause is Cause.LOCK else 0

    def holds(reader: StackReader) -> bool:
        if wait.cause is Cause.GIL:
            return reader.held_gil == wait.resource
        return reader.ident == owner if owner else process.locks.is_held_by(wait.resource, reader)

    return next((thread.task.tid for thread in threads if holds(thread.reader)), None)
