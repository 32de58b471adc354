"""Finds the running interpreter in a process.

It searches the process's memory and opens none of its files. So it makes no difference whether the
interpreter is stripped, static, renamed, embedded, deleted or in another mount namespace.
"""

import contextlib
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.target.layout import COOKIE, SUPPORTED, Layout, is_live, published_layout, tabled_layout
from truthprof.target.memory import Memory, ProcessMemory, Unreadable, read_word
from truthprof.target.procfs import Mapping, read_mappings

#: How _PyRuntime starts on 3.11 and 3.12: _initialized, preinitializing, preinitialized.
_OLD_PREAMBLE = struct.pack("<3i", 1, 0, 1)
#: Those versions embed the main interpreter in the runtime; earlier ones allocate it.
_LARGEST_RUNTIME = 1 << 20
_SCAN_STEP = 1 << 18
_LARGEST_SCAN = 32 << 20
_VERSION_IN_PATH = re.compile(r"/(?:lib)?(python|pypy)(\d)\.(\d+)")


class Runtime(NamedTuple):
    address: int
    layout: Layout


def find_runtime(pid: int, expected_at: int | None = None) -> Runtime | None:
    """None if no interpreter runs there yet. Raises TruthprofError for one that we cannot read."""
    memory = ProcessMemory(pid)
    if expected_at and (runtime := _identify(memory, expected_at)):
        return runtime
    mappings = read_mappings(pid)
    for address in _candidates(memory, mappings):
        if runtime := _identify(memory, address):
            return runtime
    for mapping in mappings:
        if mapping.executable and (found := _VERSION_IN_PATH.findall(mapping.path)):
            kind, major, minor = found[-1]
            if kind == "pypy" or (int(major), int(minor)) < (3, 11):
                name = "PyPy" if kind == "pypy" else "CPython"
                raise TruthprofError(f"it runs {name} {major}.{minor}; truthprof supports {SUPPORTED}")
    return None


def _candidates(memory: Memory, mappings: list[Mapping]) -> Iterator[int]:
    """Addresses that start like _PyRuntime, in the data of the loaded programs and libraries."""
    loaded = {mapping.path for mapping in mappings if mapping.executable and mapping.path.startswith("/")}
    data = [mapping for mapping in mappings if mapping.writable and mapping.path in loaded]
    data.sort(key=lambda mapping: "python" not in mapping.path.rpartition("/")[2])
    for mapping in data:
        # Backwards, because the runtime's section follows all other data.
        for end in range(mapping.end, max(mapping.start, mapping.end - _LARGEST_SCAN), -_SCAN_STEP):
            start = max(mapping.start, end - _SCAN_STEP)
            with contextlib.suppress(Unreadable):
                block = memory.read(start, min(end + len(_OLD_PREAMBLE), mapping.end) - start)
                for preamble in (COOKIE, _OLD_PREAMBLE):
                    offset = -1
                    while (offset := block.find(preamble, offset + 1)) >= 0:
                        if offset % 8 == 0:
                            yield start + offset


def _identify(memory: Memory, address: int) -> Runtime | None:
    for layout in _possible_layouts(memory, address):
        with contextlib.suppress(Unreadable):
            if is_live(memory, address, layout):
                return Runtime(address, layout)
    return None


def _possible_layouts(memory: Memory, address: int) -> list[Layout]:
    with contextlib.suppress(Unreadable):
        if layout := published_layout(memory, address):
            return [layout]
        layouts = [tabled_layout(12), tabled_layout(11)]
        main_interp = read_word(memory, address + layouts[0].runtime_interpreters + 8)
        if 0 < main_interp - address < _LARGEST_RUNTIME:
            return layouts
    return []
