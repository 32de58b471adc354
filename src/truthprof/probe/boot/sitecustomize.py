"""Starts probes in every Python that has this folder on its path, which need not have truthprof installed."""

import _imp
import contextlib
import gc
import importlib
import importlib.machinery
import importlib.util
import json
import os
import sys
from pathlib import Path
from types import FunctionType

_PACKAGE = "_truthprof_probe"


def _start() -> None:
    here = Path(__file__).parent
    sys.path[:] = [folder for folder in sys.path if Path(folder) != here]
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)  # The one that this file hides.
    sys.modules.setdefault(__name__, ours)

    if sys.implementation.name != "cpython" or sys.hexversion < 0x030B0000:
        return
    spec = importlib.machinery.ModuleSpec(_PACKAGE, None)
    spec.submodule_search_locations = [str(here.parent)]
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    for name, plan in json.loads(os.environ["TRUTHPROF_PROBE"]).items():
        with contextlib.suppress(ImportError, OSError):  # As of ctypes in a subinterpreter. The program would print it.
            importlib.import_module(f"{_PACKAGE}.{name}").start(**plan)
    _hide_from_tools(f"{here.parent}/")


def _hide_from_tools(folder: str) -> None:
    """Coverage would measure the probes along with the program. It passes over a file whose name begins with `<`."""
    for function in gc.get_objects():
        if type(function) is FunctionType and (code := function.__code__).co_filename.startswith(folder):
            # In place, and in the functions that it defines too.
            _imp._fix_co_filename(code, f"<{code.co_filename}")  # type: ignore[attr-defined]


_start()
