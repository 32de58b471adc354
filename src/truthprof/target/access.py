"""Explains why the kernel refuses to let us read a process. The rules are those of ptrace(2)."""

import contextlib
import errno
import os
from pathlib import Path

from truthprof.target.procfs import read_proc, read_status

_CAP_SYS_PTRACE = 1 << 19
_ESCALATE = "run truthprof with sudo, or give it CAP_SYS_PTRACE (in a container: --cap-add SYS_PTRACE)"


def describe_failure(pid: int, failure: Exception) -> str | None:
    """Why a process cannot be sampled. None if it has only ended, or is Python no more."""
    if not isinstance(failure, OSError):
        return str(failure) or None
    if failure.errno in (errno.EPERM, errno.EACCES, errno.ENOSYS):
        return _explain_denial(pid, failure)
    if failure.errno == errno.EMFILE:
        return "it has too many threads for the limit of open files; raise `ulimit -Hn` to four for each"
    return None


def _explain_denial(pid: int, error: OSError) -> str:
    """The obstacle and its remedy."""
    if error.errno == errno.ENOSYS:
        return "this kernel or sandbox has no process_vm_readv, so no process can be read"
    with contextlib.suppress(OSError):
        if obstacle := _obstacle(pid):
            return f"access denied: {obstacle}"
    return (
        "access denied by a security policy (seccomp, AppArmor, SELinux or a user namespace);"
        " allow ptrace and process_vm_readv for truthprof"
    )


def _obstacle(pid: int) -> str | None:
    theirs, ours = read_status(pid), read_status("self")
    yama = 0
    with contextlib.suppress(FileNotFoundError):
        yama = int(read_proc("sys/kernel/yama/ptrace_scope"))
    if yama == 3:
        return "kernel.yama.ptrace_scope is 3, which forbids reading any process until the next reboot"
    if int(ours["CapEff"][0], 16) & _CAP_SYS_PTRACE:
        return None
    for kind, key in [("user", "Uid"), ("group", "Gid")]:
        if others := set(theirs[key][:3]) - {ours[key][0]}:
            return f"it runs as another {kind} (id {others.pop()}); become that {kind}, {_ESCALATE}"
    if int(theirs["CapPrm"][0], 16) & ~int(ours["CapPrm"][0], 16):
        return f"it has capabilities that truthprof lacks; {_ESCALATE}"
    if Path(f"/proc/{pid}/mem").stat().st_uid != os.getuid():
        return f"it is marked non-dumpable (prctl PR_SET_DUMPABLE, or a change of user); {_ESCALATE}"
    if yama:
        launch = "start the program with `truthprof run`, " if yama == 1 else ""
        return f"kernel.yama.ptrace_scope is {yama}; {launch}set it to 0, {_ESCALATE}"
    return None
