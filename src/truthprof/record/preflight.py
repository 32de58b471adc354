"""Checks that a running process can be sampled, before anything is written."""

import time

from truthprof.errors import TruthprofError
from truthprof.target.access import describe_failure
from truthprof.target.layout import SUPPORTED
from truthprof.target.locate import Runtime, find_runtime
from truthprof.target.procfs import read_stat, read_status, seconds_since_boot

#: A process this young may be a launcher that has yet to become Python.
_STILL_STARTING = 0.5
_RETRY_AFTER = 0.01


def require_python(pid: int) -> Runtime:
    try:
        status = read_status(pid)
        if (owner := int(status["Tgid"][0])) != pid:
            raise TruthprofError(f"it is a thread of process {owner}; give that id")
        while not (stat := read_stat(pid)).ended:
            if runtime := find_runtime(pid):
                return runtime
            if seconds_since_boot() - stat.started > _STILL_STARTING:
                name = " ".join(status["Name"])
                raise TruthprofError(f"it ({name}) is not a Python process: no {SUPPORTED} is running in it")
            time.sleep(_RETRY_AFTER)
        problem = "it has ended"
    except (OSError, TruthprofError) as failure:
        problem = describe_failure(pid, failure) or "there is no such process"
    raise TruthprofError(f"cannot sample process {pid}: {problem}")
