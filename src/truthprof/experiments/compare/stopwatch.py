"""Times one run of a shell command. Unlike a trial, nothing looks at it while it runs."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.record.kernel import adopt_orphans

SHELL = "/bin/sh"
_LAST_WORDS = 2000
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
    """It gets no input. Whatever it leaves running in its process group is killed."""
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
        # The forker is reaped last, so until then its id cannot pass to another group.
        alarm = threading.Timer(min(patience, threading.TIMEOUT_MAX), os.killpg, (forker.pid, signal.SIGKILL))
        try:
            if not (announcement := forker.stdout.readline()):
                raise TruthprofError(f"{SHELL} could not start a process")
            os.kill(forker.pid, signal.SIGKILL)
            os.waitid(os.P_PID, forker.pid, os.WEXITED | os.WNOWAIT)
            began = time.perf_counter()
            alarm.start()
            released = time.perf_counter()
            forker.stdin.write(b"\n")
            _, status, usage = os.wait4(int(announcement), 0)
            ended = time.perf_counter()
        finally:
            alarm.cancel()
            os.killpg(forker.pid, signal.SIGKILL)
            forker.wait()
            usages = []
            with contextlib.suppress(ChildProcessError):
                while True:  # Orphans, such as a fork server with its workers, count too.
                    usages.append(os.wait4(-forker.pid, 0)[2])
        output.seek(max(output.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
        last_words = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    return Run(
        os.waitstatus_to_exitcode(status) if ended - began < patience else None,
        ended - released,
        sum(part.ru_utime + part.ru_stime for part in [usage, *usages]),
        max(part.ru_maxrss for part in [usage, *usages]) * 1024,
        last_words,
    )
