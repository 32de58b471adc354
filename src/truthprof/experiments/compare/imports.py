"""Makes a revision import its own code, although the project is installed from the working tree.

An installer may do that with a path, a hook or a copy. So the command is rehearsed under a guard, and whatever it
would take from elsewhere is put first on its path. The timed runs then need no hook of ours.
"""

import json
import os
from pathlib import Path

from truthprof.errors import TruthprofError
from truthprof.experiments.compare.contender import Contender
from truthprof.record.probing import probe_environment

_BUILD_FILES = "pyproject.toml", "setup.py", "setup.cfg"
#: Many projects have these, and some install them by mistake.
_NOT_THE_PROJECT = {"test", "tests", "docs", "examples", "benchmarks", "scripts", "setup", "tools"}


def with_own_imports(contender: Contender, checkout: Path, working_tree: Path) -> tuple[Contender, list[str]]:
    """Also gives the names that had to be redirected."""
    log, packages, redirected = checkout.with_suffix(".strays"), _packages(checkout), list[str]()
    plan = {"working_tree": str(working_tree), "checkout": str(checkout), "packages": list(packages), "log": str(log)}
    guard = probe_environment({"strays": plan})
    boot = guard["PYTHONPATH"].partition(os.pathsep)[0]
    while True:
        log.write_text("")
        run = contender.attempt(**guard | _path_with(boot, contender))
        if not (strays := log.read_text().splitlines()):
            contender.checked(run, "has only its own files and what --setup makes, and ")
            return contender, redirected
        name, file = json.loads(strays[0])
        top, source = name.partition(".")[0], Path(file)
        own = packages.get(top)
        if source.is_relative_to(working_tree) and "site-packages" not in source.parts:
            place = checkout / source.relative_to(working_tree)
            own = [place, *place.parents][name.count(".") + (source.stem == "__init__")]
        if name in redirected or not (own and own.exists() and own.is_relative_to(checkout)):
            remedy = "commit it, or have --setup build or install it in the checkout"
            raise TruthprofError(f"{contender.title} would import {name} from {file}, not from itself; {remedy}")
        redirected.append(name)
        environment = {**contender.environment, **_path_with(str(_folder_offering(top, own, checkout)), contender)}
        contender = contender._replace(environment=environment)


def _path_with(folder: str, contender: Contender) -> dict[str, str]:
    return {"PYTHONPATH": os.pathsep.join(filter(None, [folder, contender.environment.get("PYTHONPATH")]))}


def _packages(checkout: Path) -> dict[str, Path]:
    """What the project would install, if it is laid out in one of the usual ways."""
    if not any((checkout / name).exists() for name in _BUILD_FILES):
        return {}
    folders = checkout, checkout / "src"
    found = [file.parent for folder in folders for file in folder.glob("*/__init__.py")]
    found += [file for folder in folders for file in folder.glob("*.py")]
    return {path.stem: path for path in found if path.stem not in _NOT_THE_PROJECT}


def _folder_offering(name: str, code: Path, checkout: Path) -> Path:
    if code.name.partition(".")[0] == name:
        return code.parent
    links = checkout.with_suffix(".links")  # The package is installed under another name than its folder has.
    links.mkdir(exist_ok=True)
    if not (link := links / (name if code.is_dir() else name + code.suffix)).exists():
        link.symlink_to(code)
    return links
