"""Puts the allocator hook in place, and gives each process a desk at which the recorder hears from it."""

import _thread
import atexit
import gc
import os

TYPE_CHECKING = False  # Spares each process the import of typing.
if TYPE_CHECKING:
    from typing import Any

_RAW, _MEMORY, _OBJECTS = range(3)
_LARGEST_IN_PYMALLOC = 512
_READ_WRITE, _SHARED, _FIXED = 3, 1, 0x10


def start(library: str, attached: bool = False) -> None:
    """It may be called again, by a later recorder."""
    if not getattr(_thread, "_is_main_interpreter", lambda: True)():
        return
    import ctypes

    # Arrow's own allocator takes memory by the gigabyte, and would show only the line that came first.
    if "ARROW_DEFAULT_MEMORY_POOL" not in os.environ:
        os.putenv("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:  # An earlier recorder's copy has its hooks in place already.
        hook = ctypes.PyDLL(library.rpartition("/")[2], os.RTLD_NOLOAD)
    except OSError:
        hook = ctypes.PyDLL(library)
    installed = ctypes.c_size_t.in_dll(hook, "type_offset").value
    if _join(hook) and not installed:
        _wrap_allocators(hook, attached)
        _bypass_free_lists(hook)
        hook.on_collection.argtypes, hook.on_collection.restype = [ctypes.py_object] * 2, None
        gc.callbacks.append(hook.on_collection)
        os.register_at_fork(before=hook.look, after_in_child=lambda: _join(hook, forked=True))
        atexit.register(hook.leave)  # It runs last, and before the interpreter frees everything.


def _join(hook: "Any", forked: bool = False) -> bool:
    import ctypes

    from . import desk
    from .line import Line

    libc, place = ctypes.PyDLL(None), ctypes.c_long.in_dll(hook, "desk_address")
    hook.leave()  # An earlier recorder's desk is about to be replaced.
    if (file := libc.memfd_create(b"truthprof", 1)) < 0:
        return False
    try:
        os.ftruncate(file, desk.SIZE)
        libc.mmap.argtypes, libc.mmap.restype = [ctypes.c_long] * 6, ctypes.c_long
        # A desk that is there already was a parent's, or an earlier recorder's.
        address = libc.mmap(
            place.value or desk.ADDRESS, desk.SIZE, _READ_WRITE, _SHARED | _FIXED * bool(place), file, 0
        )
        if address == -1:
            return False
        place.value = address
        greeting = desk.GREETING.pack(file, hook._handle, ctypes.addressof(ctypes.c_char.in_dll(hook, "hooks")), forked)
        return bool(Line().call("heap", greeting, patience=5)) and bool(hook.join() & 1)
    except OSError:  # A limit on the size of files, say. The recorder tells of a process that has not joined.
        return False
    finally:
        os.close(file)


def _wrap_allocators(hook: "Any", attached: bool) -> None:
    import _tracemalloc
    import ctypes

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


def _bypass_free_lists(hook: "Any") -> None:
    import ctypes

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
