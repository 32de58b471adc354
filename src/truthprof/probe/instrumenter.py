"""Instruments chosen files. It acts as a file is compiled, whoever compiles it, and writes no file.

To reach functions wherever they come from, with or without source, see `wiring`.
"""

import __future__

import ast
import builtins
import functools
import importlib.machinery
import operator
import os
import runpy
import sys
import types
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import Any

from .rewriting import Bracket, rewrite

_Loader = importlib.machinery.SourceFileLoader
_KEEPING_NOTHING = (__name__, "importlib._bootstrap", "_frozen_importlib", "runpy")


def instrument(files: Container[str], brackets_for: Callable[[str], Sequence[Bracket]]) -> None:
    """`files` are real paths. This must be called before the program starts."""
    real_compile, real_get_code = builtins.compile, _Loader.get_code

    def chosen(name: Any) -> bool:
        return isinstance(name, str | os.PathLike) and not str(name).startswith("<") and os.path.realpath(name) in files

    def compile(
        source: Any, filename: Any, mode: str, flags: int = 0, dont_inherit: bool = False, *more: Any, **named: Any
    ) -> Any:
        if not dont_inherit:
            flags |= sys._getframe(1).f_code.co_flags & __future__.annotations.compiler_flag
        if mode == "exec" and not flags & ast.PyCF_ONLY_AST and chosen(filename):
            source = real_compile(source, filename, mode, flags | ast.PyCF_ONLY_AST, True)
            rewrite(source, brackets_for(os.path.realpath(filename)))
            if sys._getframe(1).f_globals.get("__name__") not in _KEEPING_NOTHING:
                sys.dont_write_bytecode = True  # A tool with a cache of its own, such as pytest, must not keep this.
        return real_compile(source, filename, mode, flags, True, *more, **named)

    def get_code(loader: Any, name: str) -> Any:
        path = loader.get_filename(name)
        return loader.source_to_code(loader.get_data(path), path) if chosen(path) else real_get_code(loader, name)

    builtins.compile = compile
    _Loader.get_code = get_code  # type: ignore[method-assign, assignment]
    if sys.argv and sys.argv[0] not in ("", "-", "-c", "-m") and chosen(sys.argv[0]):
        _take_over_script(sys.argv[0])


def _take_over_script(script: str) -> None:
    """CPython compiles `python script.py` in C, out of reach, unless a path hook claims the script.

    It then calls runpy instead. What stands in for runpy here is made of C callables, so the script's frame is still
    the first on the stack.
    """
    path, main = os.path.join(os.getcwd(), script), sys.modules["__main__"]  # noqa: PTH109, PTH118 (spelled as CPython does)
    code = builtins.compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    real_run = runpy._run_module_as_main  # type: ignore[attr-defined]

    def claim(entry: str) -> Any:
        if entry != path:
            raise ImportError
        return importlib.machinery.FileFinder(entry)

    def tidy_up() -> None:
        runpy._run_module_as_main = real_run  # type: ignore[attr-defined]
        sys.path_hooks.remove(claim)
        sys.path_importer_cache.pop(path, None)
        sys.path[:1] = [] if sys.flags.safe_path else [str(Path(path).resolve().parent)]
        vars(main).update(__file__=path, __loader__=_Loader("__main__", path))
        if sys.version_info < (3, 15):
            vars(main)["__cached__"] = None

    class Steps(types.SimpleNamespace):
        first = property(operator.methodcaller("prepare"))
        second = property(operator.methodcaller("run"))

    steps = Steps(prepare=tidy_up, run=functools.partial(exec, code, vars(main)))
    # `format` is a C callable that reads attributes in order and ignores the arguments that runpy would be given.
    runpy._run_module_as_main = functools.partial("{0.first}{0.second}".format, steps)  # type: ignore[attr-defined]
    sys.path_hooks.insert(0, claim)
