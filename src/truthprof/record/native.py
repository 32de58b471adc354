"""Interleaves a sample's native frames with its Python frames."""

import contextlib
import re
import time

from truthprof.record.messages import NativeStack
from truthprof.record.registers import STACK_POINTER
from truthprof.target.code import Site, marker
from truthprof.target.procfs import read_proc
from truthprof.target.symbols import demangle
from truthprof.target.unwinding import Unwinder

_INTERPRETER = re.compile(r"/(lib)?python[\d.]*t?(\.so[\d.]*)?$")
#: The interpreter's loop and its ways of making a call say no more than the Python frames do.
_PLUMBING = re.compile(
    r"^$|^_?PyEval_|[Vv]ector[Cc]all|^_?PyObject_\w*Call|^_TAIL_CALL|^_Py_\w*Call|_call$|_call_|^do_call"
)
#: With `--heap`, it stands between the program and its allocators.
_OUR_HOOK = re.compile(r"/hook-\w+-[0-9a-f]{8}\.so$")
_LIBRARY = re.compile(rb"^\S+ r-xp .*/.*", re.MULTILINE)
_LOOK_EVERY, _SHARE_OF_A_CPU = 0.02, 0.05
_MOST_ADDRESSES = 200_000


class NativeFrames:
    """For one process. Samples arrive after it may have ended, so its libraries are noted as they are loaded."""

    def __init__(self, pid: int, root: str) -> None:
        self._pid, self._unwinder = pid, Unwinder(root)
        self._sites: dict[int, Site | None] = {}
        self._libraries: list[bytes] = []
        self._look_at = 0.0

    def note_libraries(self, now_or_never: bool = False) -> None:
        if now_or_never or time.monotonic() >= self._look_at:
            began = time.thread_time()
            with contextlib.suppress(OSError):
                maps = read_proc(f"{self._pid}/maps")
                if (libraries := _LIBRARY.findall(maps)) and libraries != self._libraries:
                    self._libraries = libraries
                    self._unwinder.report(maps)
                    self._sites.clear()
            self._look_at = time.monotonic() + max(_LOOK_EVERY, (time.thread_time() - began) / _SHARE_OF_A_CPU)

    def interleave(self, sites: list[Site | None], native: NativeStack) -> list[Site | None]:
        """Each entry into the interpreter leaves a mark on the C stack, which shows what lies between two of them."""
        registers, stack, entries = native
        frames = self._unwinder.unwind(registers, registers[STACK_POINTER] or 0, stack)
        ends = [start for _, start in frames[1:]] + [registers[STACK_POINTER] or 0]
        result: list[Site | None] = []
        end = len(sites)
        entries = [entry for entry in entries if entry[1] >= (registers[STACK_POINTER] or 0)]
        for (address, _), frame_end in zip(frames, ends, strict=False):
            if entries and entries[-1][1] < frame_end:
                while entries and entries[-1][1] < frame_end:
                    start = entries.pop()[0]
                    result += reversed(sites[start:end])
                    end = start
                if not any(sites[:end]):  # All that is left is the start of the thread.
                    break
            elif (site := self._site(address)) and result[-1:] != [site]:
                result.append(site)
        return sites[:end] + result[::-1]

    def close(self) -> None:
        self._unwinder.close()

    def _site(self, address: int) -> Site | None:
        if address not in self._sites:
            if len(self._sites) > _MOST_ADDRESSES:
                self._sites.clear()
            symbol, file = self._unwinder.symbol(address)
            hidden = not file or _OUR_HOOK.search(file) or (_INTERPRETER.search(file) and _PLUMBING.search(symbol))
            self._sites[address] = None if hidden else marker(demangle(symbol) or f"[{file.rpartition('/')[2]}]", file)
        return self._sites[address]
