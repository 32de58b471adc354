"""Labels a process by its service, version and container."""

import contextlib
import os
import re
from pathlib import PurePosixPath

from truthprof.record.titles import title_for
from truthprof.target.procfs import read_proc

PROCESS_KEYS = ("service", "host", "container", "version")
#: These exist to name a program to tools like ours. Nothing else is taken from its environment.
_VARIABLES = {
    "service": ("TRUTHPROF_SERVICE", "OTEL_SERVICE_NAME", "service.name", "DD_SERVICE"),
    "version": ("TRUTHPROF_VERSION", "service.version", "DD_VERSION"),
}
_CONTAINER = re.compile(r"[0-9a-f]{64}")
_LONGEST = 200


def command_of(pid: int) -> list[str]:
    return os.fsdecode(read_proc(f"{pid}/cmdline")).rstrip("\0").split("\0")


def cgroups_of(pid: int) -> list[PurePosixPath]:
    """One for each hierarchy."""
    return [PurePosixPath(os.fsdecode(line.split(b":", 2)[2])) for line in read_proc(f"{pid}/cgroup").splitlines()]


def identify(pid: int) -> dict[str, str]:
    cgroups, labels = cgroups_of(pid), {"host": os.uname().nodename}
    units = [cgroup.stem for cgroup in cgroups if cgroup.suffix == ".service"]
    # A program that sets its own title may put anything after the first word.
    labels["service"] = units[0] if units else title_for(_words(command_of(pid))).removesuffix(".py").rstrip(":")
    if containers := _CONTAINER.findall(" ".join(map(str, cgroups))):
        labels["container"] = containers[-1][:12]
    with contextlib.suppress(PermissionError):
        given = _pairs(os.fsdecode(read_proc(f"{pid}/environ")), "\0")
        given |= _pairs(given.get("OTEL_RESOURCE_ATTRIBUTES", ""), ",")
        for key, names in _VARIABLES.items():
            if value := next(filter(None, map(given.get, names)), None):
                labels[key] = value
    return {key: value[:_LONGEST] for key, value in labels.items()}


def _words(command: list[str]) -> list[str]:
    return command if len(command) > 1 else command[0].split()[:1] or ["python"]


def _pairs(text: str, separator: str) -> dict[str, str]:
    return {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in text.split(separator))}
