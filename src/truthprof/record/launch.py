"""Starts the program as it would start without us, and passes signals on to it."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.record.messages import Forward
from truthprof.target.procfs import list_ids, read_proc

#: Sent to the recorder, these are meant for the program.
FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGWINCH,
}
_TIME_TO_REACH_A_GROUP = 0.005


class Inheritance(NamedTuple):
    """What the program would have inherited, taken before the recorder changes any of it."""

    signal_mask: Iterable[int]
    ignores_children: bool
    descriptors: list[int]

    @classmethod
    def take(cls) -> "Inheritance":
        inherited = []
        for descriptor in list_ids("/proc/self/fd"):
            with contextlib.suppress(OSError):  # The listing's own descriptor is closed by now.
                inherited += [descriptor] if os.get_inheritable(descriptor) else []
        ignores_children = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
        return cls(signal.pthread_sigmask(signal.SIG_BLOCK, []), ignores_children, inherited)

    def restore(self) -> None:
        if self.ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.signal_mask)

    def release(self) -> None:
        """Let go of the program's files, so that their other ends see it close them. We keep stderr."""
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in self.descriptors:
            if descriptor != 2:
                os.dup2(null, descriptor)
        os.close(null)


def launch(command: Sequence[str], inheritance: Inheritance, additions: Mapping[str, str]) -> subprocess.Popen[bytes]:
    # Our interpreter may have added LC_CTYPE to os.environ; /proc still has what we were given.
    variables = (entry.partition(b"=") for entry in read_proc("self/environ").split(b"\0"))
    environment = {name: value for name, equals, value in variables if name and equals}
    environment |= {os.fsencode(name): os.fsencode(value) for name, value in additions.items()}
    try:
        return subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=inheritance.restore)
    except OSError as error:
        status = 127 if isinstance(error, FileNotFoundError) else 126
        raise TruthprofError(f"cannot run {command[0]}: {error.strerror}", status) from None


def forward_unless_received(pid: int, order: Forward) -> None:
    """Runs in the sampler, which blocks these signals and is in the program's process group.

    If the same sender's signal is pending here, it went to the whole group, as Ctrl-C does.
    """
    witnessed = signal.sigtimedwait([order.signal], _TIME_TO_REACH_A_GROUP)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if not (witnessed and witnessed.si_pid == order.sender and os.getpgid(pid) == os.getpgrp()):
            os.kill(pid, order.signal)
