"""`with truthprof.profile(...)`. This runs in the program, so it loads little and leaves the work to the recorder."""

import contextlib
import ctypes
import functools
import json
import linecache
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from truthprof.errors import TruthprofError
from truthprof.probe import late
from truthprof.probe.wrapping import Function, within
from truthprof.record.options import CaptureMode, Options, Priority, checked
from truthprof.record.probing import Plans, probe_environment

if TYPE_CHECKING:
    from truthprof.api.profile import Profile

_PR_SET_PTRACER = 0x59616D61
_PROBED = "TRUTHPROF_PROBE"
_START_RECORDER = "import sys; sys.path += sys.argv[1:]; from truthprof.record.embedded import main; main()"
#: The block that is being recorded. Yama admits one reader, and a second would disturb the first.
_active: "profile | None" = None
_lock = threading.RLock()


class profile:
    """Records this process, with all its threads and Python descendants, for the length of a block or a call.

    with truthprof.profile("out.tprof") as recording:
        ...
    print(recording.result)

    An earlier recording at `path` is replaced once the block has succeeded. If the object is used again, as a decorator
    is, or without `replace`, earlier recordings move to `out.1.tprof` and so on. With no `path`, nothing is left
    on disk.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        rate: float | None = None,
        capture: CaptureMode = "preempt",
        priority: Priority = "real-time",
        native: bool = False,
        counters: bool = False,
        args: str | Sequence[str] = (),
        heap: bool = False,
        heap_mean: int | None = None,
        locks: bool = False,
        tables: bool = False,
        calls: bool = False,
        callers: bool = False,
        trace: str | Sequence[str] = (),
        title: str | None = None,
        replace: bool = True,
    ) -> None:
        if callable(path):
            raise TypeError('as a decorator it needs a path: @truthprof.profile("out.tprof")')
        #: Where the latest recording is. After a failure that is beside the one that it would have replaced.
        self.path: Path | None = None
        #: The id of the recorder's process, while it records.
        self.recorder = 0
        self._wanted = None if path is None else Path(path).absolute()
        script = next(iter(sys.argv), "")
        self._title = title or ("python" if script[:1] in "-" else Path(script).name)
        sampling = Options(rate, None, capture, priority, native, counters, _names(args), locks, heap, heap_mean)
        self._options = checked(
            sampling._replace(invited=True, tables=tables, calls=calls, callers=callers, trace=_names(trace))
        )
        if (self._options.calls or trace) and sys.version_info < (3, 12):
            raise TruthprofError(
                "in Python 3.11, a probe that counts or traces calls could never be taken out again; use truthprof run"
            )
        self._stops: list[late.Stop] = []
        self._replace = replace
        self._result: Profile | None = None
        self._depth = self._pid = 0
        self._cleanup = contextlib.ExitStack()
        self._data = b""

    @property
    def result(self) -> "Profile":
        """What was recorded, once the block has ended."""
        from truthprof.api.profile import load

        if self._depth or not (self.path or self._data):
            raise TruthprofError("there is no result until the block has ended")
        if self._result is None:
            with tempfile.NamedTemporaryFile() as copy:
                Path(copy.name).write_bytes(self._data)
                self._result = load(self.path or copy.name)
        return self._result

    def __call__(self, function: Function) -> Function:
        if self._wanted is None:
            raise TypeError('as a decorator it needs a path: @truthprof.profile("out.tprof")')
        return within(self, function)

    def __enter__(self) -> Self:
        global _active
        with _lock:
            if _active is self:  # Recursion, or another thread. They share the recording.
                self._depth += 1
                return self
            if _active:
                raise TruthprofError("this process is inside another truthprof.profile; use truthprof.label for parts")
            if sys.platform != "linux":
                raise TruthprofError("sampling works only on Linux")
            if _PROBED in os.environ and (self._options.tables or {*self._options.probing_flags} - {"--heap"}):
                raise TruthprofError("another truthprof has a probe in this process already; report on its recording")
            try:
                self._start_probes(self._start())
            except BaseException:
                late.stop(self._stops)
                self._cleanup.close()
                raise
            _active, self._depth, self._pid, self._result = self, 1, os.getpid(), None
            if not self._options.calls:  # Counts have no times to be cut by, and would include this call.
                self._send({"begins": _now()})
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> None:
        global _active
        ended = _now()
        with _lock:
            if self._pid != os.getpid():  # A forked child leaves the recording to its parent.
                late.stop(self._stops)
                return
            self._depth -= 1
            if self._depth:
                return
            _active = None
            late.stop(self._stops)
            ended = _now() if self._options.tables else ended  # The last look must lie within the recording.
            with self._cleanup:
                succeeded = kind is None or (isinstance(error, SystemExit) and not error.code)
                self._send({"ends": ended, "succeeded": succeeded, "texts": _unsaved_sources()})
                try:
                    self._finish(self._receive())
                except TruthprofError as failure:  # The block's own outcome matters more than ours.
                    warnings.warn(f"truthprof: {failure}", RuntimeWarning, stacklevel=2)

    def _start(self) -> Plans:
        path = self._wanted or Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "profile.tprof")
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        self._cleanup.enter_context(self._socket)
        self._answers = self._cleanup.enter_context(self._socket.makefile("rb"))
        # Nothing that customises the program's interpreter may reach the recorder's.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON") or k == "PYTHONHOME"}
        command = [
            sys.executable,
            "-SP",
            "-c",
            _START_RECORDER,
            str(Path(__file__).parents[2]),
            *filter(None, sys.path),
        ]
        with theirs:
            try:
                subprocess.call(
                    command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=environment,
                    start_new_session=True,
                )
            except (OSError, TypeError) as failure:
                raise TruthprofError(f"cannot start the recorder with {sys.executable!r}: {failure}") from None
        self.recorder = self._receive()["pid"]
        admit(self.recorder)
        self._cleanup.callback(admit, 0)
        order = {
            "pid": os.getpid(),
            "path": str(path),
            "replace": self._replace and not self.path,
            "title": self._title,
        }
        self._send(order | {"options": self._options._asdict()})
        plans: Plans = self._receive()["plans"]  # It answers once it has taken a sample.
        return plans

    def _start_probes(self, plans: Plans) -> None:
        """In this process, and through its environment in each Python that the block starts."""
        if _PROBED not in os.environ:
            for name, value in probe_environment(plans).items():
                self._stops.append(functools.partial(_set_variable, name, os.environ.get(name)))
                os.environ[name] = value
        late.start(plans, self._stops)

    def _finish(self, answer: dict[str, Any]) -> None:
        if self._wanted:
            self.path = Path(answer["path"])
        else:
            self._data = Path(answer["path"]).read_bytes()
        if answer["problems"]:
            raise TruthprofError("; ".join(answer["problems"]))

    def _send(self, message: dict[str, Any]) -> None:
        with contextlib.suppress(ConnectionError):  # The next answer will say why.
            self._socket.sendall(json.dumps(message).encode() + b"\n", socket.MSG_NOSIGNAL)

    def _receive(self) -> dict[str, Any]:
        answer: dict[str, Any] = {"error": "the recorder ended unexpectedly"}
        with contextlib.suppress(ConnectionError, ValueError):
            answer = json.loads(self._answers.readline())
        if "error" in answer:
            raise TruthprofError(answer["error"])
        return answer


def admit(recorder: int) -> None:
    """Let a process and its descendants read this one under Yama; 0 for none. Without Yama the call just fails."""
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(recorder), 0, 0, 0)


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _now() -> int:
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def _unsaved_sources() -> dict[str, str]:
    """linecache gives no time of change for text that is not in a file."""
    entries = list(linecache.cache.items())
    return {name: "".join(entry[2]) for name, entry in entries if len(entry) == 4 and entry[1] is None}


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    if _active:
        admit(_active.recorder)


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_after_fork)
