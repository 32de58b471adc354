"""Writes src/truthprof/target/layouts.json from CPython's own headers.

    python tools/generate_layouts.py INCLUDE_DIR...      # one include/python3.X folder for each version

Nothing is linked or run, so `--cc aarch64-linux-gnu-gcc --check` tests the table for another architecture.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

TABLE = Path(__file__).parent.parent / "src/truthprof/target/layouts.json"
#: Offsets that move between patch releases, and how far from the table's they are looked for.
SEARCHED = {"state_tasks": 32}
HEADERS = ["runtime", "interp", "frame", "dict", "object", "code", "context", "gil"]


def fields(minor, free_threaded):
    """Each field of Layout: its C expression and, if 3.13+ publishes it, its place in _Py_DebugOffsets."""

    def at(struct, member, published=None):
        return f"offsetof({struct}, {member})", published

    def since(version, value):
        return value if minor >= version else None

    def for_debuggers(struct, member, published):
        return since(14, at(struct, member, f"debugger_support.{published}"))

    interp, state, frame, code = "PyInterpreterState", "PyThreadState", "_PyInterpreterFrame", "PyCodeObject"
    keys, heap_type = "PyDictKeysObject", "PyHeapTypeObject"
    builtin = "managed_static_type_state" if minor >= 13 else "static_builtin_state"
    debugger = "_PyRemoteDebuggerSupport"
    script_size = f"sizeof((({debugger} *)0)->debugger_script_path)"
    gil_holder = at(interp, "_gil.last_holder", "interpreter_state.gil_runtime_state_holder")
    return {
        "runtime_interpreters": at("_PyRuntimeState", "interpreters.head", "runtime_state.interpreters_head"),
        "runtime_gil_holder": at("_PyRuntimeState", "ceval.gil.last_holder") if minor == 11 else None,
        "interp_gil_holder": since(12, gil_holder),
        "runtime_gil": at("_PyRuntimeState", "ceval.gil") if minor == 11 else None,
        "interp_gil": since(12, at(interp, "ceval.gil", "interpreter_state.ceval_gil")),
        "gil_holder": at("struct _gil_runtime_state", "last_holder"),
        # As far as x86-64 has it. That reaches the last futex on aarch64 too, where mutexes are larger.
        "gil_size": ("offsetof(struct _gil_runtime_state, cond) + 176", None),
        "interp_id": at(interp, "id", "interpreter_state.id"),
        "interp_gc": at(interp, "gc", "interpreter_state.gc"),
        "gc_collecting": at("struct _gc_runtime_state", "collecting", "gc.collecting"),
        "interp_modules": at(
            interp, "imports.modules" if minor >= 12 else "modules", "interpreter_state.imports_modules"
        ),
        "interp_next": at(interp, "next", "interpreter_state.next"),
        "interp_threads": at(interp, "threads.head", "interpreter_state.threads_head"),
        "state_next": at(state, "next", "thread_state.next"),
        "state_interp": at(state, "interp", "thread_state.interp"),
        "state_frame": at(state, "current_frame" if minor >= 13 else "cframe", "thread_state.current_frame"),
        "state_ident": at(state, "thread_id", "thread_state.thread_id"),
        "state_attached": since(13, at(state, "state")),
        "free_threaded": (str(int(free_threaded)), None),
        "state_tasks": since(14, at("_PyThreadStateImpl", "asyncio_tasks_head")),
        "state_eval_breaker": for_debuggers(state, "eval_breaker", "eval_breaker"),
        "state_debugger": for_debuggers(state, "remote_debugger_support", "remote_debugger_support"),
        "interp_debugging_enabled": for_debuggers(interp, "config.remote_debug", "remote_debugging_enabled"),
        "debugger_pending": for_debuggers(debugger, "debugger_pending_call", "debugger_pending_call"),
        "debugger_script": for_debuggers(debugger, "debugger_script_path", "debugger_script_path"),
        "debugger_script_size": since(14, (script_size, "debugger_support.debugger_script_path_size")),
        "state_context": at(state, "context"),
        "context_items": at("PyContext", "ctx_vars"),
        "state_tid": at(state, "native_thread_id", "thread_state.native_thread_id"),
        "cframe_frame": at("_PyCFrame", "current_frame") if minor < 13 else None,
        "frame_code": at(frame, "f_executable" if minor >= 13 else "f_code", "interpreter_frame.executable"),
        "frame_previous": at(frame, "previous", "interpreter_frame.previous"),
        "frame_instruction": at(frame, "instr_ptr" if minor >= 13 else "prev_instr", "interpreter_frame.instr_ptr"),
        "frame_owner": at(frame, "owner", "interpreter_frame.owner"),
        "frame_locals": at(frame, "localsplus", "interpreter_frame.localsplus"),
        "frame_stack_top": at(frame, "stackpointer" if minor >= 14 else "stacktop"),
        "generator_state": at("PyGenObject", "gi_frame_state"),
        "generator_frame": at("PyGenObject", "gi_iframe"),
        "function_closure": at("PyFunctionObject", "func_closure"),
        "function_code": at("PyFunctionObject", "func_code"),
        "set_used": at("PySetObject", "used"),
        "set_mask": at("PySetObject", "mask"),
        "set_table": at("PySetObject", "table"),
        "set_small_table": at("PySetObject", "smalltable"),
        "code_exceptions": at(code, "co_exceptiontable"),
        "code_flags": at(code, "co_flags"),
        "code_argument_count": at(code, "co_argcount"),
        "code_stack_size": at(code, "co_stacksize"),
        "code_locals_count": at(code, "co_nlocalsplus"),
        "code_first_line": at(code, "co_firstlineno", "code_object.firstlineno"),
        "code_version": since(12, at(code, "co_version")),
        "code_local_names": at(code, "co_localsplusnames", "code_object.localsplusnames"),
        "code_local_kinds": at(code, "co_localspluskinds", "code_object.localspluskinds"),
        "code_file": at(code, "co_filename", "code_object.filename"),
        "code_qualname": at(code, "co_qualname", "code_object.qualname"),
        "code_linetable": at(code, "co_linetable", "code_object.linetable"),
        "code_first_traceable": at(code, "_co_firsttraceable"),
        "code_thread_copies": since(14, at(code, "co_tlbc", "code_object.co_tlbc")) if free_threaded else None,
        "code_bytecode": at(code, "co_code_adaptive", "code_object.co_code_adaptive"),
        "object_references": at("PyObject", "ob_ref_local" if free_threaded else "ob_refcnt"),
        "object_shared_references": at("PyObject", "ob_ref_shared") if free_threaded else None,
        "object_type": at("PyObject", "ob_type", "pyobject.ob_type"),
        "object_size": at("PyVarObject", "ob_size", "tuple_object.ob_size"),
        "object_dict": ("MANAGED_DICT_OFFSET" if minor >= 13 else "-3 * 8", None),
        "type_name": at("PyTypeObject", "tp_name", "type_object.tp_name"),
        "type_flags": at("PyTypeObject", "tp_flags", "type_object.tp_flags"),
        "type_basic_size": at("PyTypeObject", "tp_basicsize"),
        "type_dict": at("PyTypeObject", "tp_dict"),
        "type_mro": at("PyTypeObject", "tp_mro"),
        "type_subclasses": at("PyTypeObject", "tp_subclasses"),
        "builtin_dict": since(12, at(builtin, "tp_dict")),
        "builtin_subclasses": since(12, at(builtin, "tp_subclasses")),
        "type_keys": at(heap_type, "ht_cached_keys", since(15, "heap_type_object.ht_cached_keys")),
        "str_hash": at("PyASCIIObject", "hash"),
        "str_state": at("PyASCIIObject", "state", "unicode_object.state"),
        # offsetof cannot name a bit field. `kind` follows `interned`, which takes two bits or a whole byte.
        "str_kind_shift": ("8" if free_threaded and minor >= 14 else "2", None),
        "str_ascii_data": ("sizeof(PyASCIIObject)", "unicode_object.asciiobject_size"),
        "str_compact_data": ("sizeof(PyCompactUnicodeObject)", None),
        "bytes_data": at("PyBytesObject", "ob_sval", "bytes_object.ob_sval"),
        "tuple_items": at("PyTupleObject", "ob_item", "tuple_object.ob_item"),
        "list_items": at("PyListObject", "ob_item", "list_object.ob_item"),
        "dict_keys": at("PyDictObject", "ma_keys", "dict_object.ma_keys"),
        "dict_values": at("PyDictObject", "ma_values", "dict_object.ma_values"),
        "keys_slots": at(keys, "dk_log2_size"),
        "keys_index_bytes": at(keys, "dk_log2_index_bytes"),
        "keys_kind": at(keys, "dk_kind"),
        "keys_usable": at(keys, "dk_usable"),
        "keys_count": at(keys, "dk_nentries"),
        "keys_indices": at(keys, "dk_indices"),
        "values_items": at("PyDictValues", "values"),
    }


def evaluate(expressions, include, minor, free_threaded, compiler):
    """Have the compiler print each constant into its assembly output."""
    headers = [*HEADERS, *(["interpframe", "genobject", "tstate"] if minor >= 14 else [])]
    source = [
        "#include <Python.h>\n#include <stddef.h>",
        *(f'#include "internal/pycore_{header}.h"' for header in headers),
        "_Static_assert(offsetof(PyInterpreterState, threads.head)"
        ' == offsetof(PyInterpreterState, threads.next_unique_id) + 8, "the serial precedes the head");',
        "void constants(void) {",
        *(f'asm volatile("#=> {name} %0" :: "i"((long)({text})));' for name, text in expressions.items()),
        "}",
    ]
    defines = ["-DPy_BUILD_CORE", *(["-DPy_GIL_DISABLED=1"] if free_threaded else [])]
    includes = [f"-I{include}", f"-I{include}/internal", f"-I{include}/internal/mimalloc"]
    command = [compiler, "-S", "-xc", "-o-", *defines, *includes, "-"]
    assembly = subprocess.check_output(command, input="\n".join(source), text=True)
    return {name: int(value) for name, value in re.findall(r"#=> (\w+) [$#]?(-?\d+)", assembly)}


def describe(include, minor, free_threaded, compiler):
    present = {name: field for name, field in fields(minor, free_threaded).items() if field}
    offsets = {name: text for name, (text, _) in present.items()}
    published = {
        name: f"offsetof(_Py_DebugOffsets, {path})" for name, (_, path) in present.items() if path and minor >= 13
    }
    return {
        "offsets": evaluate(offsets, include, minor, free_threaded, compiler),
        "published": evaluate(published, include, minor, free_threaded, compiler),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("includes", nargs="+", type=Path)
    parser.add_argument("--cc", default="cc")
    parser.add_argument("--check", action="store_true", help="compare with the table, and do not write it")
    args = parser.parse_args()

    table = json.loads(TABLE.read_text())
    differences = []
    for include in args.includes:
        minor = int(re.search(r"PY_MINOR_VERSION\s+(\d+)", (include / "patchlevel.h").read_text())[1])
        for suffix in ["", "t"] if minor >= 13 else [""]:
            build = f"3.{minor}{suffix}"
            found = describe(include, minor, bool(suffix), args.cc)
            for part, values in found.items():
                known = table.get(build, {}).get(part, {})
                # A target overrides the offsets that it publishes, so those may differ.
                overridden = found["published"] if part == "offsets" else {}
                differences += [
                    f"{include}: {build} {part}.{name} is {value}, not {known.get(name)}"
                    for name, value in values.items()
                    if abs(known.get(name, -1000) - value) > SEARCHED.get(name, 0) and name not in overridden
                ]
            table[build] = found
    if args.check:
        sys.exit("\n".join(differences) or 0)
    TABLE.write_text(json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    main()
