"""Works out which command the arguments of `truthprof run` stand for."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from truthprof.errors import TruthprofError

_SCRIPT_SUFFIXES = (".py", ".pyw", ".pyc", ".pyz")


def command_for(arguments: Sequence[str], is_module: bool, is_command: bool) -> list[str]:
    """`is_command` tells that the arguments came after `--`."""
    first = arguments[0]
    if is_module:
        return [users_python(), "-m", *arguments]
    if is_command and not (first.endswith(_SCRIPT_SUFFIXES) and not shutil.which(first)):
        return list(arguments)
    # Without `--`, `pytest` or `.venv/bin/python app.py` can still only mean a command.
    if not first.endswith(_SCRIPT_SUFFIXES) and shutil.which(first) and not Path(first, "__main__.py").exists():
        return list(arguments)
    try:
        Path(first).stat()
    except OSError as error:
        raise TruthprofError(f"cannot run {first}: {error.strerror}", 2) from None
    return [users_python(), *arguments]


def users_python() -> str:
    """That of the active environment, or else the first on PATH."""
    environments = [f"{os.environ[name]}/bin" for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    for folder in [*environments, *os.get_exec_path()]:
        if python := shutil.which("python3", path=folder) or shutil.which("python", path=folder):
            return python
    raise TruthprofError("there is no python3 or python on PATH; name one: truthprof run -- PYTHON SCRIPT", 127)
