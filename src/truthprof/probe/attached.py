"""A script that a running process is asked to execute, from a copy of this folder. It starts the probes."""

import sys


def _is_importing() -> bool:
    """A module of the standard library may then be half made. The recorder asks again."""
    frame = sys._getframe(2).f_back
    if frame is None or frame.f_code.co_filename.startswith("<frozen importlib"):
        return True
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if frame.f_code.co_name == "<module>" and package in sys.stdlib_module_names:
            return True
        frame = frame.f_back
    return False


try:
    _folder = sys._getframe().f_code.co_filename.rpartition("/")[0]
    _package = type(sys)(f"_truthprof_{abs(hash(_folder))}")
    _package.__path__ = [_folder]
    if not _is_importing():
        import os

        os.mkdir(f"{globals()['ARRIVALS']}/{os.getpid()}")  # noqa: PTH102 (spares the import)
        # Every thread is asked, and the first does the work. A fork has inherited it.
        if sys.modules.setdefault(_package.__name__, _package) is _package:
            __import__(f"{_package.__name__}.late").late.visit(**globals()["ORDER"])
except Exception:  # The program would print it.
    pass
