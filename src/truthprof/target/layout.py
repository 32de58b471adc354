"""Where each CPython build keeps the fields that we read."""

import functools
import struct
from pathlib import Path

import msgspec

from truthprof.errors import TruthprofError
from truthprof.target.memory import WORD, Memory, read_word

SUPPORTED = "CPython 3.11 to 3.15"
#: The first bytes of _PyRuntime from 3.13 on, followed by the version and the free-threading flag.
COOKIE = b"xdebugpy"
_PREAMBLE = struct.Struct("8sQQ")
_FINAL_RELEASE_LEVELS = (0xC, 0xF)  # The ABI is frozen from the first release candidate.
_LARGEST_OFFSET = 1 << 20


class _Table(msgspec.Struct):
    offsets: dict[str, int]
    #: For the offsets that a target publishes, their places in its _Py_DebugOffsets.
    published: dict[str, int]


class Layout(msgspec.Struct, frozen=True):
    """Byte offsets. tools/generate_layouts.py names the C member behind each; None if a build lacks it."""

    version: str
    minor: int
    runtime_interpreters: int
    interp_next: int
    interp_threads: int
    state_next: int
    state_interp: int
    state_frame: int
    state_tid: int
    state_context: int
    context_items: int
    frame_code: int
    frame_previous: int
    frame_instruction: int
    frame_owner: int
    frame_locals: int
    code_first_line: int
    code_local_names: int
    code_local_kinds: int
    code_file: int
    code_qualname: int
    code_linetable: int
    code_first_traceable: int
    code_bytecode: int
    object_references: int
    object_type: int
    object_size: int
    object_dict: int
    type_name: int
    type_flags: int
    type_basic_size: int
    type_dict: int
    type_mro: int
    type_subclasses: int
    type_keys: int
    str_hash: int
    str_state: int
    str_kind_shift: int
    str_ascii_data: int
    str_compact_data: int
    bytes_data: int
    tuple_items: int
    list_items: int
    dict_keys: int
    dict_values: int
    keys_slots: int
    keys_index_bytes: int
    keys_kind: int
    keys_usable: int
    keys_count: int
    keys_indices: int
    values_items: int
    free_threaded: int
    gil_holder: int
    gil_size: int
    interp_id: int
    interp_gc: int
    gc_collecting: int
    interp_modules: int
    state_ident: int
    frame_stack_top: int
    generator_state: int
    generator_frame: int
    function_closure: int
    function_code: int
    set_used: int
    set_mask: int
    set_table: int
    set_small_table: int
    code_exceptions: int
    code_flags: int
    code_argument_count: int
    code_stack_size: int
    code_locals_count: int
    runtime_gil: int | None = None
    interp_gil: int | None = None
    state_attached: int | None = None
    state_tasks: int | None = None
    runtime_gil_holder: int | None = None
    interp_gil_holder: int | None = None
    cframe_frame: int | None = None
    code_version: int | None = None
    code_thread_copies: int | None = None
    object_shared_references: int | None = None
    builtin_dict: int | None = None
    builtin_subclasses: int | None = None
    state_eval_breaker: int | None = None
    state_debugger: int | None = None
    interp_debugging_enabled: int | None = None
    debugger_pending: int | None = None
    debugger_script: int | None = None
    debugger_script_size: int | None = None


def record_at(*fields: tuple[int, str]) -> struct.Struct:
    """A reader of several members of one structure, given as (offset, format) in rising order."""
    layout = "<"
    for offset, kind in fields:
        layout += f"{offset - struct.calcsize(layout)}x{kind}"
    return struct.Struct(layout)


@functools.cache
def _tables() -> dict[str, _Table]:
    return msgspec.json.decode(Path(__file__).with_name("layouts.json").read_bytes(), type=dict[str, _Table])


@functools.cache
def tabled_layout(minor: int) -> Layout:
    """The layout of a version that does not describe itself: 3.11 or 3.12."""
    return Layout(f"3.{minor}", minor, **_tables()[f"3.{minor}"].offsets)


def published_layout(memory: Memory, runtime: int) -> Layout | None:
    """The layout that a runtime of 3.13 or later gives in its _Py_DebugOffsets; None if there is none."""
    cookie, hexversion, free_threaded = _PREAMBLE.unpack(memory.read(runtime, _PREAMBLE.size))
    if cookie != COOKIE or hexversion >> 24 != 3 or free_threaded > 1:
        return None
    minor, micro, level = hexversion >> 16 & 0xFF, hexversion >> 8 & 0xFF, hexversion >> 4 & 0xF
    suffix = "t" if free_threaded else ""
    version = f"3.{minor}.{micro}{suffix}"
    table = _tables().get(f"3.{minor}{suffix}")
    if table is None or level not in _FINAL_RELEASE_LEVELS:
        stage = "" if level in _FINAL_RELEASE_LEVELS else "an alpha or beta of "
        raise TruthprofError(f"it runs {stage}CPython {version}; truthprof supports releases of {SUPPORTED}")
    places = table.published
    block = memory.read(runtime, max(places.values()) + WORD.size)
    published = {name: WORD.unpack_from(block, place)[0] for name, place in places.items()}
    # The tabled offsets lie among these, so they hold only if these have not moved.
    anchors = [name for name in published if name.startswith(("code_", "frame_", "object_", "str_"))]
    if max(published.values()) > _LARGEST_OFFSET or any(published[a] != table.offsets[a] for a in anchors):
        raise TruthprofError(
            f"its CPython {version} has a layout that truthprof does not know;"
            " builds that are patched or use --with-trace-refs are not supported"
        )
    # The context is not published. It lies a little after the thread's id, and has always moved with it.
    published["state_context"] = table.offsets["state_context"] + published["state_tid"] - table.offsets["state_tid"]
    return Layout(version, minor, **table.offsets | published)


def is_live(memory: Memory, runtime: int, layout: Layout) -> bool:
    """Whether the runtime has an interpreter whose newest thread points back at it."""
    interp = read_word(memory, runtime + layout.runtime_interpreters)
    state = interp and read_word(memory, interp + layout.interp_threads)
    return bool(state) and read_word(memory, state + layout.state_interp) == interp
