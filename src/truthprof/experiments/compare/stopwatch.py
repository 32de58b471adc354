"""Times one run of a shell command. Unlike a trial, nothing looks at it while it runs."""

import contextlib
import os
import resource
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.experiments.trial import last_line
from truthprof.record.kernel import adopt_orphans
from truthprof.target.procfs import read_proc

SHELL = "/bin/sh"
#: The alarm is set before the clock starts, and must not ring before the clock shows that the time is up.
_GRACE = 0.5
# A process's ru_maxrss starts at the size of the one that forked it. So a small shell forks the runner, and is then
# killed, which makes the runner our own child. Unlike `&`, that leaves no signal ignored.
_RUNNER = 'echo $$; read -r _ || exit; exec </dev/null >&2; eval "set --; $1"'
_FORKER = f'{SHELL} -c "$1" sh "$2"; :'


class Run(NamedTuple):
    #: Negative for a signal; None if it hung.
    status: int | None
    seconds: float
    cpu: float
    #: The peak resident bytes of its largest process.
    memory: int
    #: The last line that it printed.
    last_words: str


def time_run(command: str, folder: Path | None, environment: Mapping[str, str], patience: float) -> Run:
    """It gets no input. Whatever it leaves running is killed, unless that has a session of its own."""
    adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If we inherited it ignored, no child could be waited for.
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [SHELL, "-c", _FORKER, "sh", _RUNNER, command],
            bufsize=0,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            start_new_session=True,
        ) as forker,
    ):
        assert forker.stdin and forker.stdout
        try:
            if not (announcement := forker.stdout.readline()):
                raise TruthprofError(f"{SHELL} could not start a process")
            os.kill(forker.pid, signal.SIGKILL)
            os.waitid(os.P_PID, forker.pid, os.WEXITED | os.WNOWAIT)
            with _killed_after(patience, runner := int(announcement)):
                began = time.perf_counter()
                forker.stdin.write(b"\n")
                os.waitid(os.P_PID, runner, os.WEXITED | os.WNOWAIT)
                seconds = time.perf_counter() - began
            _, status, usage = os.wait4(runner, 0)
        finally:
            orphans = _end_session(forker.pid)
        last_words = last_line(output)
    return Run(
        os.waitstatus_to_exitcode(status) if seconds < patience else None,
        seconds,
        sum(part.ru_utime + part.ru_stime for part in [usage, *orphans]),
        max(part.ru_maxrss for part in [usage, *orphans]) * 1024,
        last_words,
    )


@contextlib.contextmanager
def _killed_after(seconds: float, pid: int) -> Iterator[None]:
    alarm = threading.Timer(min(seconds + _GRACE, threading.TIMEOUT_MAX), os.kill, (pid, signal.SIGKILL))
    alarm.daemon = True
    alarm.start()
    try:
        yield
    finally:
        alarm.cancel()
        alarm.join()


def _end_session(leader: int) -> list[resource.struct_rusage]:
    """Gives what the orphans used, such as a fork server with its workers. Their children fall to us in turn.

    The leader is left unreaped, so that its id cannot pass to another session meanwhile.
    """
    os.killpg(leader, signal.SIGKILL)
    os.waitid(os.P_PID, leader, os.WEXITED | os.WNOWAIT)
    usages: list[resource.struct_rusage] = []
    while True:
        children = map(int, read_proc(f"self/task/{os.getpid()}/children").split())
        if not (left := [child for child in children if child != leader and os.getsid(child) == leader]):
            return usages
        for child in left:
            os.kill(child, signal.SIGKILL)  # Some have a group of their own, as under `timeout`.
            usages.append(os.wait4(child, 0)[2])
