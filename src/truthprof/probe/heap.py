"""Puts the allocator hook in place, and gives each process a desk at which the recorder hears from it."""

import _thread
import _tracemalloc
import atexit
import ctypes
import gc
import os
from collections.abc import Callable

from . import desk
from .line import Line

_RAW, _MEMORY, _OBJECTS = range(3)
_LARGEST_IN_PYMALLOC = 512
_READ_WRITE, _SHARED, _FIXED = 3, 1, 0x10
_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2


def start(library: str, attached: bool = False) -> None:
    """It may be called again, by a later recorder."""
    if not getattr(_thread, "_is_main_interpreter", lambda: True)():
        return
    # Arrow's own allocator takes memory by the gigabyte, and would show only the line that came first.
    if "ARROW_DEFAULT_MEMORY_POOL" not in os.environ:
        os.putenv("ARROW_DEFAULT_MEMORY_POOL", "system")
    hook = load(library)
    join = _joiner(hook)
    if join(False) and not ctypes.c_size_t.in_dll(hook, "type_offset"):
        _wrap_allocators(hook, attached)
        _bypass_free_lists(hook)
        hook.on_collection.argtypes, hook.on_collection.restype = [ctypes.py_object] * 2, None
        gc.callbacks.append(hook.on_collection)
        os.register_at_fork(before=hook.look, after_in_child=lambda: join(True))
        atexit.register(hook.leave)  # It runs last, and before the interpreter frees everything.


def load(library: str) -> ctypes.PyDLL:
    try:  # An earlier recorder's copy has its hooks in place already.
        return ctypes.PyDLL(library.rpartition("/")[2], os.RTLD_NOLOAD)
    except OSError:
        return ctypes.PyDLL(library)


def _joiner(hook: ctypes.PyDLL) -> Callable[[bool], bool]:
    """All that can be is done beforehand, so that a fork stays quick."""
    libc, line, place = ctypes.PyDLL(None), Line(), ctypes.c_long.in_dll(hook, "desk_address")
    libc.mmap.argtypes, libc.mmap.restype, hook.join.restype = [ctypes.c_long] * 6, ctypes.c_long, ctypes.c_bool
    table = ctypes.addressof(ctypes.c_char.in_dll(hook, "hooks"))

    def join(forked: bool) -> bool:
        hook.leave()  # A desk that is there already was a parent's or an earlier recorder's, and is replaced.
        if (file := libc.memfd_create(b"truthprof", _CLOSE_ON_EXEC | _ALLOW_SEALING)) < 0:
            return False
        try:
            os.ftruncate(file, desk.SIZE)
            libc.fcntl(file, desk.ADD_SEALS, desk.SEAL_SHRINK)
            flags = _SHARED | _FIXED * bool(place)
            if (address := libc.mmap(place.value or desk.ADDRESS, desk.SIZE, _READ_WRITE, flags, file, 0)) == -1:
                return False
            place.value = address
            return bool(line.call("heap", desk.GREETING.pack(file, hook._handle, table, forked), 5) and hook.join())
        except OSError:  # A limit on the size of files, say. The recorder tells of a process that has not joined.
            return False
        finally:
            os.close(file)

    return join


def _wrap_allocators(hook: ctypes.PyDLL, attached: bool) -> None:
    # When tracemalloc stops, it puts back what it found. So it must find the hook.
    frames = _tracemalloc.get_traceback_limit() if _tracemalloc.is_tracing() and not attached else 0
    if frames:
        _tracemalloc.stop()
    api, allocators = ctypes.PyDLL(None), ctypes.c_void_p * 5 * 3
    api._PyMem_GetCurrentAllocatorName.restype = ctypes.c_char_p
    pymalloc = api._PyMem_GetCurrentAllocatorName() == b"pymalloc"
    ctypes.c_size_t.in_dll(hook, "small_size").value = _LARGEST_IN_PYMALLOC * pymalloc
    arenas = (ctypes.c_void_p * 3).in_dll(hook, "arenas")
    api.PyObject_GetArenaAllocator(arenas)
    api.PyObject_SetArenaAllocator(
        type(arenas)(arenas[0], ctypes.cast(hook.allocate_arena, ctypes.c_void_p), arenas[2])
    )
    for domain in (_MEMORY, _OBJECTS) if pymalloc else (_RAW, _MEMORY, _OBJECTS):
        real = allocators.in_dll(hook, "allocators")[domain]
        api.PyMem_GetAllocator(domain, real)
        _, *allocate, free = allocators.in_dll(hook, "allocator_hooks")[domain]
        # With the same context, a thread that allocates meanwhile is served by the old function or the new alike.
        api.PyMem_SetAllocator(domain, type(real)(real[0], *allocate, real[4] if pymalloc else free))
    if frames:
        _tracemalloc.start(frames)


def _bypass_free_lists(hook: ctypes.PyDLL) -> None:
    header = object.__basicsize__
    ctypes.c_size_t.in_dll(hook, "type_offset").value = header - 8
    containers = (ctypes.c_void_p * 3 * 3).in_dll(hook, "containers")
    twins = (ctypes.c_char * 1024 * 3).in_dll(hook, "twins")
    for number, kind in enumerate((tuple, list, dict)):
        ctypes.memmove(twins[number], id(kind), type.__sizeof__(kind))
        deallocate = ctypes.c_void_p.from_address(
            id(kind) + header + 32
        )  # After the size, the name and two more sizes.
        containers[number][:] = [id(kind), ctypes.addressof(twins[number]), deallocate.value]
        deallocate.value = ctypes.cast(hook[f"deallocate_{number}"], ctypes.c_void_p).value
