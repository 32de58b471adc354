"""Has a probe started in every Python that a command starts."""

import json
import os
from pathlib import Path
from typing import Any

from truthprof import probe


def python_path_with(folder: Path) -> str:
    """A PYTHONPATH that has the folder before the user's own."""
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def probe_environment(name: str, **plan: Any) -> dict[str, str]:
    """`plan` holds the arguments of the probe's `start`."""
    path = python_path_with(Path(probe.__file__).parent / "boot")
    return {"TRUTHPROF_PROBE": json.dumps({"probe": name, **plan}), "PYTHONPATH": path}
