"""Starts probes in every Python that has this folder on its path, which need not have truthprof installed.

A child may be of any version and must run unchanged, so this file keeps to what Python 2 can run.
"""

# ruff: noqa: PTH120
import os
import sys

_PACKAGE = "_truthprof_probe"
_here = os.path.dirname(__file__)
sys.path[:] = [folder for folder in sys.path if os.path.normpath(folder) != _here]
_ours = sys.modules.pop(__name__)
try:
    __import__(__name__)  # The one that this file hides.
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
sys.modules.setdefault(__name__, _ours)

if sys.hexversion >= 0x030B0000 and sys.implementation.name == "cpython":
    from importlib.machinery import ModuleSpec

    _package = sys.modules[_PACKAGE] = type(sys)(_PACKAGE)
    _package.__spec__ = ModuleSpec(_PACKAGE, None)
    _package.__path__ = _package.__spec__.submodule_search_locations = [os.path.dirname(_here)]
    __import__(_PACKAGE + ".early").early.start()
