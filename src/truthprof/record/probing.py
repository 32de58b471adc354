"""Has probes started in every Python that a command starts, and says what the recorder's side of one looks like."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from truthprof import probe
from truthprof.errors import TruthprofError

#: By module of `probe`, the arguments of its `start`.
Plans = Mapping[str, Mapping[str, Any]]


class Attendant:
    """The recorder's side of a probe. These are all called from the recorder's loop, and may use the encoder."""

    #: The probes that a launched program is to start.
    plans: Plans = MappingProxyType({})

    def watch(self, pid: int) -> None:
        """A Python process has been found."""

    def forget(self, pid: int) -> None:
        """It has ended, or is Python no more."""

    def step(self) -> None:
        """Called before each block is written, and before a process that has ended is forgotten."""

    def finish(self) -> None:
        """The recording is about to be closed. Unless it was cut short, the program has ended."""

    def close(self) -> None:
        """Called however the recording has ended."""


def python_path_with(folder: Path) -> str:
    """A PYTHONPATH that has the folder before the user's own."""
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def probe_environment(plans: Plans) -> dict[str, str]:
    if plans and "TRUTHPROF_PROBE" in os.environ:
        raise TruthprofError(
            "another truthprof has a probe in this command already ($TRUTHPROF_PROBE), and two would spoil each"
            " other's figures; only plain sampling can go inside it",
            2,
        )
    path = python_path_with(Path(probe.__file__).parent / "boot")
    return {"TRUTHPROF_PROBE": json.dumps(plans), "PYTHONPATH": path} if plans else {}
