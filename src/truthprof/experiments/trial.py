"""Runs one shell command to its end, and says what it cost."""

import contextlib
import math
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from typing import IO, NamedTuple

from truthprof.target.procfs import GONE, list_ids, read_proc, read_status

_LOOK_EVERY = 0.05
_LAST_WORDS = 2000
#: A signal may end us before we know the shell's id. It then finds its input closed, and starts nothing.
_WHEN_TOLD = "read -r _ || exit; exec </dev/null; "


class Conditions(NamedTuple):
    #: On top of our own.
    environment: Mapping[str, str] = {}
    #: Seconds after which it counts as hung.
    patience: float = math.inf
    one_cpu: bool = False


class Trial(NamedTuple):
    #: None if it hung.
    status: int | None
    seconds: float
    cpu: float
    #: The sum of each process's peak resident bytes.
    memory: int
    #: The last line that it printed.
    last_words: str


def run_trial(command: str, conditions: Conditions) -> Trial:
    """It gets no input. Whatever it leaves running in its process group is killed."""
    environment, patience, one_cpu = conditions
    with tempfile.TemporaryFile() as output:
        began, cpus = time.monotonic(), os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cpus)} if one_cpu else cpus)  # The command inherits it.
        process = subprocess.Popen(
            _WHEN_TOLD + command,
            shell=True,
            bufsize=0,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        peaks: dict[int, int] = {}
        watcher, ended = threading.Thread(target=_await_end, args=[process.pid]), False
        assert process.stdin
        try:
            os.sched_setaffinity(0, cpus)
            watcher.start()
            with contextlib.suppress(BrokenPipeError), process.stdin:  # The shell may have refused the command already.
                process.stdin.write(b"\n")
            while not ended and time.monotonic() - began < patience:
                peaks.update(_peaks(process.pid))
                watcher.join(_LOOK_EVERY)
                ended = not watcher.is_alive()
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # Until it is reaped, its id cannot pass to another group.
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        last_words = last_line(output)
    cpu = usage.ru_utime + usage.ru_stime
    return Trial(process.returncode if ended else None, time.monotonic() - began, cpu, sum(peaks.values()), last_words)


def _await_end(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):  # It has been killed, and reaped.
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)


def last_line(output: IO[bytes]) -> str:
    output.seek(max(output.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
    return output.read().decode(errors="replace").strip().rpartition("\n")[2]


def _peaks(pid: int) -> Iterator[tuple[int, int]]:
    with contextlib.suppress(*GONE, PermissionError):
        if peak := read_status(pid).get("VmHWM"):
            yield pid, int(peak[0]) * 1024
        threads = list_ids(f"/proc/{pid}/task")
        # Asking each of hundreds of threads for its children would disturb the trial.
        for tid in sorted(threads)[:8]:
            for child in read_proc(f"{pid}/task/{tid}/children").split():
                yield from _peaks(int(child))
