"""Unwinds copies of native stacks with elfutils' libdw, which needs no frame pointers."""

import ctypes
import functools
import os
import re
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from truthprof.errors import TruthprofError

_MOST_FRAMES = 2000
_GO_ON, _STOP = 0, 1
#: Devices and deleted files cannot be opened, or must not be.
_MAPPED_FILE = re.compile(rb"^(\S+ \S+ \S+ \S+ \d+ +)(/(?!dev/).*)(?<! \(deleted\))$", re.MULTILINE)
_SIGNATURES: dict[str, list[Any]] = {
    "dwfl_begin": [c_void_p, c_void_p],
    "dwfl_end": [None, c_void_p],
    "dwfl_report_begin_add": [None, c_void_p],
    "dwfl_report_end": [c_int, c_void_p, c_void_p, c_void_p],
    "dwfl_linux_proc_maps_report": [c_int, c_void_p, c_void_p],
    "dwfl_attach_state": [c_bool, c_void_p, c_void_p, c_int, c_void_p, c_void_p],
    "dwfl_getthread_frames": [c_int, c_void_p, c_int, c_void_p, c_void_p],
    "dwfl_thread_state_registers": [c_bool, c_void_p, c_int, c_int, c_void_p],
    "dwfl_thread_state_register_pc": [None, c_void_p, c_uint64],
    "dwfl_frame_pc": [c_bool, c_void_p, c_void_p, c_void_p],
    "dwfl_addrmodule": [c_void_p, c_void_p, c_uint64],
    "dwfl_module_addrname": [c_char_p, c_void_p, c_uint64],
    "dwfl_module_info": [c_char_p, *[c_void_p] * 8],
    "fmemopen": [c_void_p, c_char_p, c_size_t, c_char_p],
    "fclose": [c_int, c_void_p],
}
#: By file and offset. libdw searches a whole symbol table for each, so processes share what it has found.
_names: dict[tuple[object, int], str] = {}
_MOST_NAMES = 200_000


def _identity(path: bytes) -> object:
    try:
        facts = os.stat(path)  # noqa: PTH116 (it takes bytes)
    except OSError:
        return object()  # Like no other.
    return facts.st_dev, facts.st_ino, facts.st_mtime_ns


@functools.cache
def load_libdw() -> ctypes.PyDLL:
    try:
        library = ctypes.PyDLL("libdw.so.1")
    except OSError:
        raise TruthprofError("--native needs elfutils' libdw: install the package libdw1 or elfutils-libs") from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


class Unwinder:
    """For one process, whose files are found under `root`."""

    def __init__(self, root: str) -> None:
        self._dw, self._root = load_libdw(), os.fsencode(root)
        os.environ.pop("DEBUGINFOD_URLS", None)  # Or libdw would tell a server which libraries run here.
        finders = self._dw.dwfl_linux_proc_find_elf, self._dw.dwfl_standard_find_debuginfo
        self._finders = (c_void_p * 4)(*(ctypes.cast(finder, c_void_p) for finder in finders))
        self._session = self._dw.dwfl_begin(self._finders)
        self._attached = False
        self._registers: Sequence[int | None] = ()
        self._words: Sequence[int] = ()
        self._base = self._highest = 0
        self._frames: list[tuple[int, int]] = []
        self._pc = c_uint64()
        self._callbacks = (
            CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(lambda *_: 0),
            CFUNCTYPE(c_bool, c_void_p, c_int, c_void_p, c_void_p)(lambda *_: True),
            CFUNCTYPE(c_bool, c_void_p, c_uint64, POINTER(c_uint64), c_void_p)(self._read_word),
            CFUNCTYPE(c_bool, c_void_p, c_void_p)(self._set_registers),
        )
        self._table = (c_void_p * 6)(*(ctypes.cast(callback, c_void_p) for callback in self._callbacks))
        self._on_frame = CFUNCTYPE(c_int, c_void_p, c_void_p)(self._add_frame)

    def report(self, maps: bytes) -> None:
        """Takes in the text of /proc/PID/maps. Files that are no longer in it stay known."""
        lines = [found[1] + self._root + found[2] + b"\n" for found in _MAPPED_FILE.finditer(maps)]
        if text := b"".join(lines):
            self._dw.dwfl_report_begin_add(self._session)
            stream = self._dw.fmemopen(text, len(text), b"r")
            self._dw.dwfl_linux_proc_maps_report(self._session, stream)
            self._dw.fclose(stream)
            self._dw.dwfl_report_end(self._session, None, None)
            self._attached = self._attached or self._dw.dwfl_attach_state(self._session, None, 1, self._table, None)

    def unwind(self, registers: Sequence[int | None], base: int, stack: bytes) -> list[tuple[int, int]]:
        """Leaf first: an address within each frame's instruction, and about where its part of the stack begins."""
        self._registers, self._words = registers, memoryview(stack)[: len(stack) & ~7].cast("Q")
        self._base, self._highest, self._frames = base, base, []
        if self._attached:
            self._dw.dwfl_getthread_frames(self._session, 1, self._on_frame, None)
        return self._frames

    def symbol(self, address: int) -> tuple[str, str]:
        """The mangled name and the file; each is empty if unknown."""
        if not (module := self._dw.dwfl_addrmodule(self._session, address)):
            return "", ""
        start = c_uint64()
        path = self._dw.dwfl_module_info(module, None, byref(start), *[None] * 5)
        key = _identity(path), address - start.value
        if key not in _names:
            if len(_names) > _MOST_NAMES:
                _names.clear()
            _names[key] = os.fsdecode(self._dw.dwfl_module_addrname(module, address) or b"")
        return _names[key], os.fsdecode(path.removeprefix(self._root))

    def close(self) -> None:
        self._dw.dwfl_end(self._session)

    def _read_word(self, _session: int, address: int, result: Any, _argument: int) -> bool:
        if not 0 <= (index := (address - self._base) >> 3) < len(self._words):
            return False
        result[0] = self._words[index]
        if address > self._highest:  # A frame ends with its return address.
            self._highest = address
        return True

    def _set_registers(self, thread: int, _argument: int) -> bool:
        *general, pc = self._registers
        for number, value in enumerate(general):
            if value is not None:
                self._dw.dwfl_thread_state_registers(thread, number, 1, byref(c_uint64(value)))
        self._dw.dwfl_thread_state_register_pc(thread, pc)
        return True

    def _add_frame(self, frame: int, _argument: int) -> int:
        if not self._dw.dwfl_frame_pc(frame, byref(self._pc), None):
            return _STOP
        # A return address lies just after its call.
        self._frames.append((self._pc.value - bool(self._frames), self._highest))
        return _GO_ON if len(self._frames) < _MOST_FRAMES else _STOP
