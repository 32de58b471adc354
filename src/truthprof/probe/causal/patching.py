"""Replaces functions of the standard library so that the program cannot tell."""

import ctypes
import functools
import gc
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

#: Given the real function, makes the one to stand in for it.
Wrapper = Callable[[Any], Callable[..., Any]]


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """Like a function written in C, it takes no `self` when it is kept in a class, and is pickled by its name."""

    def __reduce__(self) -> str:
        return str(self.__name__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__.__wrapped__)  # type: ignore[attr-defined]


def replace(owner: Any, names: str, wrapper: Wrapper) -> None:
    """Those of the names that this version has. `owner` is a module or a class, even one written in C."""
    for name in names.split():
        if (real := getattr(owner, name, None)) is None:
            continue
        function: Any = functools.wraps(real)(wrapper(real))
        if isinstance(real, types.BuiltinFunctionType):
            function = _Builtin(function)
            function.__module__ = owner.__name__
        try:
            setattr(owner, name, function)
        except TypeError:
            gc.get_referents(vars(owner))[0][name] = function
            ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def hide_frame(error: BaseException) -> None:
    """For a wrapper to call before a bare `raise`, which does not put its frame into the traceback again."""
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals.get("__package__") == __package__:
        traceback = traceback.tb_next
    error.__traceback__ = traceback


class _Importer:
    def __init__(self, patches: dict[str, Callable[[Any], None]]) -> None:
        self._patches = patches

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if (patch := self._patches.get(name)) is None:
            return None
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        specs = (finder.find_spec(name, path, target) for finder in others)
        spec = next(filter(None, specs), None)
        # The program may have a module of its own by that name.
        if spec and str(spec.origin).startswith(functools.__file__.rpartition("/")[0]):
            loader: Any = spec.loader

            def exec_module(module: Any) -> None:
                del loader.exec_module
                loader.exec_module(module)
                if self._patches.pop(name, None):
                    patch(module)

            loader.exec_module = exec_module
        return spec


def when_imported(patches: Mapping[str, Callable[[Any], None]]) -> None:
    """To import them all now would take longer than many programs do."""
    for name, patch in patches.items():
        if name in sys.modules:
            patch(sys.modules[name])
    sys.meta_path.insert(0, _Importer({name: patch for name, patch in patches.items() if name not in sys.modules}))
