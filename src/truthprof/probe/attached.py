"""A script that a running process is asked to execute, from a copy of this folder. It starts the heap's probe."""

import contextlib
import importlib
import sys
import types

with contextlib.suppress(Exception):  # The program would print it.
    _folder = sys._getframe().f_code.co_filename.rpartition("/")[0]
    _package = types.ModuleType(f"_truthprof_{abs(hash(_folder))}")
    _package.__path__ = [_folder]
    # Every thread is asked, and the first does the work.
    if sys.modules.setdefault(_package.__name__, _package) is _package:
        from pathlib import Path

        _library = str(next(Path(_folder).glob("*.so")))
        importlib.import_module(f"{_package.__name__}.heap").start(_library, attached=True)
