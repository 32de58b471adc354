"""Starts the probes that the environment asks for, before the program."""

import _imp
import contextlib
import gc
import importlib
import json
import os
from types import FunctionType


def start() -> None:
    for name, plan in json.loads(os.environ.get("TRUTHPROF_PROBE", "{}")).items():
        with contextlib.suppress(ImportError, OSError):  # As of ctypes in a subinterpreter. The program would print it.
            importlib.import_module(f"{__package__}.{name}").start(**plan)
    _hide_from_tools(__file__.removesuffix("early.py"))


def _hide_from_tools(folder: str) -> None:
    """Coverage would measure the probes along with the program. It passes over a file whose name begins with `<`."""
    for function in gc.get_objects():
        if type(function) is FunctionType and (code := function.__code__).co_filename.startswith(folder):
            # In place, and in the functions that it defines too.
            _imp._fix_co_filename(code, f"<{code.co_filename}")  # type: ignore[attr-defined]
