"""Has a process run a script at its next safe point, as `sys.remote_exec` does, but from any version of Python."""

import contextlib

from truthprof.errors import TruthprofError
from truthprof.model.origin import Origin, origin_of
from truthprof.target.code import Site
from truthprof.target.memory import ProcessMemory, Unreadable, write_memory
from truthprof.target.modules import Modules
from truthprof.target.objects import Objects
from truthprof.target.threadstates import ThreadStates
from truthprof.target.waiters import Waiters, runtime_of

_PLEASE_STOP = 1 << 5  # A bit of the eval breaker.


class Debugger:
    def __init__(self, pid: int, flag: str = "--heap") -> None:
        """`flag` is the option that a refusal names."""
        self._pid, self._runtime = pid, runtime_of(pid)
        layout = self._runtime.layout
        self._objects = objects = Objects(ProcessMemory(pid), layout)
        offsets = layout.state_debugger, layout.state_eval_breaker, layout.debugger_script, layout.debugger_pending
        self._mailbox_at, self._breaker_at, self._path_at, self._pending_at = (offset or 0 for offset in offsets)
        if layout.interp_debugging_enabled is None:
            raise TruthprofError(
                f"attach {flag} needs CPython 3.14 or later, and process {pid} runs {layout.version};"
                f" start it with `truthprof run {flag}`"
            )
        self._main = objects.word(self._runtime.address + layout.runtime_interpreters + 8)
        if not objects.word(self._main + layout.interp_debugging_enabled) & 0xFFFFFFFF:
            raise TruthprofError(f"process {pid} has turned remote debugging off, so {flag} cannot reach it")
        self._script = b""
        self._mailboxes: list[int] = []

    def request(self, script: bytes) -> None:
        """Of every thread, since any one may be blocked for good. Of none that could not open the script now."""
        if not Modules(self._objects, self._runtime.address).find("__main__"):
            return
        states = ThreadStates(self._objects, self._runtime)
        states.poll()
        self._script = script + b"\0"
        stacks = Waiters(self._pid, self._runtime)
        for state, interpreter, tid in states.known.values():
            if interpreter != self._main or any(map(_is_standard_import, stacks.read(tid, state)[1])):
                continue
            mailbox, breaker = state + self._mailbox_at, state + self._breaker_at
            self._mailboxes.append(mailbox)
            write_memory(self._pid, {mailbox + self._path_at: self._script, mailbox + self._pending_at: b"\1"})
            write_memory(self._pid, {breaker: bytes([self._objects.word(breaker) & 0xFF | _PLEASE_STOP])})

    def withdraw(self) -> None:
        """From the threads that have not seen the request yet."""
        for mailbox in self._mailboxes:
            with contextlib.suppress(OSError, Unreadable):
                data = self._objects.memory.read(mailbox, self._path_at + len(self._script))
                if data[self._pending_at] == 1 and data.endswith(self._script):
                    write_memory(self._pid, {mailbox + self._pending_at: b"\0"})


def _is_standard_import(site: Site | None) -> bool:
    """These make many named tuples. In such code, which has no builtins, CPython prints an error instead."""
    return site is not None and site[0] == "<module>" and origin_of(site[1]) is Origin.RUNTIME
