"""Ends a run in a checkout of a project just before it imports the project's code from anywhere else."""

import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType


def is_projects_own(path: Path, working_tree: Path) -> bool:
    """Environments often lie in a working tree, but are no part of the project."""
    if not path.is_relative_to(working_tree):
        return False
    folders = [folder for folder in [path, *path.parents] if working_tree in folder.parents]
    return not any(_holds_installed_code(folder) for folder in folders)


def _holds_installed_code(folder: Path) -> bool:
    marks = "pyvenv.cfg", "conda-meta", "bin/python3"
    return folder.name == "site-packages" or any(os.path.lexists(folder / mark) for mark in marks)


class _Guard:
    def __init__(self, working_tree: Path, checkout: Path, packages: Sequence[str], log: Path) -> None:
        self._working_tree, self._checkout, self._packages, self._log = working_tree, checkout, packages, log
        self._seeking: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self._seeking:  # Some finders ask all the others too.
            return None
        self._seeking.add(name)
        try:
            finders = [finder for finder in sys.meta_path[sys.meta_path.index(self) :] if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._seeking.discard(name)
        if spec and spec.has_location and spec.origin and self._is_stray(name, file := Path(spec.origin).resolve()):
            with self._log.open("a") as log:
                log.write(json.dumps([name, str(file)]) + "\n")
            os._exit(1)
        return spec

    def _is_stray(self, name: str, file: Path) -> bool:
        if file.is_relative_to(self._checkout):
            return False
        return is_projects_own(file, self._working_tree) or (name in self._packages and "site-packages" in file.parts)


def start(working_tree: str, checkout: str, packages: Sequence[str], log: str) -> None:
    """`packages` are those of which an installed copy would be a stray too."""
    sys.meta_path.insert(0, _Guard(Path(working_tree), Path(checkout), packages, Path(log)))
