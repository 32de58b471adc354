"""Turns one command and two revisions into two contenders, each in a checkout of its own."""

import contextlib
import math
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from truthprof.errors import TruthprofError
from truthprof.experiments.compare.contender import Contender
from truthprof.experiments.compare.imports import with_own_imports
from truthprof.experiments.compare.repository import WORKING_TREE, Repository, environment_without_repository
from truthprof.probe.strays import is_projects_own


@contextlib.contextmanager
def revision_contenders(
    revisions: Sequence[str], words: Sequence[str], setup: str | None, patience: float, show: Callable[[str], None]
) -> Iterator[tuple[list[Contender], list[str]]]:
    """Gives them with notes for the user. The checkouts last as long as the context."""
    repository = Repository(Path.cwd())
    titles = [_title(revision, repository.commit(revision)) for revision in revisions]
    notes = []
    if WORKING_TREE not in revisions and repository.uncommitted(untracked=False):
        notes.append(f"Uncommitted changes are on neither side. The revision `{WORKING_TREE}` has them.")
    with tempfile.TemporaryDirectory(prefix="truthprof-", ignore_cleanup_errors=True) as scratch:
        # Their paths are equally long, since even that can move a timing.
        checkouts = [Path(scratch, side, repository.root.name or "root").resolve() for side in "ab"]
        if checkouts[0].is_relative_to(repository.root):
            raise TruthprofError(f"{tempfile.gettempdir()} is in the working tree; set TMPDIR to a folder outside it")
        paths, contenders, redirected = _Paths(repository.root, checkouts), [], set()
        try:
            for revision, title, checkout in zip(revisions, titles, checkouts, strict=True):
                show(f"checking out {title}")
                repository.check_out(revision, checkout)
            commits = [folder for name, folder in zip(revisions, checkouts, strict=True) if name != WORKING_TREE]
            if copied := paths.supply(words, commits):
                notes.append(f"Both sides use the working tree's {', '.join(copied)}.")
            for name, title, checkout in zip("AB", titles, checkouts, strict=True):
                show(f"preparing {title}")
                contender = paths.place(Contender(name, title, "", patience), words, checkout)
                if setup:
                    builder = contender._replace(command=setup, patience=math.inf)
                    builder.checked(builder.attempt(), "was being set up, and ")
                contender, names = with_own_imports(contender, checkout, repository.root)
                contenders.append(contender)
                redirected.update(names)
        except OSError as error:
            raise TruthprofError(f"cannot prepare the checkouts: {error}") from None
        if redirected:
            notes.append(f"Each side imports its own {', '.join(sorted(redirected))}, in place of the installed code.")
        yield contenders, notes


def _title(revision: str, commit: str) -> str:
    if revision == WORKING_TREE:
        return "the working tree"
    return commit[:7] if commit.startswith(revision) and len(revision) > 3 else f"{revision} at {commit[:7]}"


class _Paths:
    """Makes each path mean in a checkout what it means in the working tree."""

    def __init__(self, root: Path, checkouts: Sequence[Path]) -> None:
        self._root, self._checkouts, self._here = root, checkouts, Path.cwd().relative_to(root)
        # The shell may know the working tree by another name, through a symbolic link.
        known_as = [Path(os.environ.get("PWD", "/")), *Path(os.environ.get("PWD", "/")).parents]
        names = {str(root), *(str(name) for name in known_as if name.resolve() == root)}
        self._mention = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, names))})(?![\w.-])([^\s'\":;&|<>]*)")

    def supply(self, words: Sequence[str], commits: Sequence[Path]) -> list[str]:
        """Copies what the command names and none of the `commits` has, such as a new benchmark, and lists it."""
        copied = []
        for word in [*words, *re.findall(r"[^\s'\";&|<>]+", " ".join(words))]:  # A word may be a script for a shell.
            original = self._named_by(word.rpartition("=")[2])
            if not (original and is_projects_own(original, self._root)):
                continue
            name = original.relative_to(self._root)
            missing = [checkout / name for checkout in self._checkouts if not os.path.lexists(checkout / name)]
            if missing and all(commit / name in missing for commit in commits):
                for copy in missing:
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    (shutil.copytree if original.is_dir() else shutil.copy2)(original, copy)
                copied.append(str(name))
        return copied

    def place(self, contender: Contender, words: Sequence[str], checkout: Path) -> Contender:
        (folder := checkout / self._here).mkdir(parents=True, exist_ok=True)
        environment = environment_without_repository() | {"PWD": str(folder)}
        for name in {"PATH", "PYTHONPATH"} & environment.keys():
            entries = environment[name].split(os.pathsep)
            environment[name] = os.pathsep.join(self._translate(entry, checkout) for entry in entries)
        command = shlex.join(self._translate(word, checkout) for word in words)
        return contender._replace(
            command=command, folder=folder, environment=environment, checkout=checkout, working_tree=self._root
        )

    def _translate(self, word: str, checkout: Path) -> str:
        option, equals, value = word.rpartition("=")
        if "/" in value and (path := self._named_by(value)) and not is_projects_own(path, self._root):
            return word if value.startswith("/") else f"{option}{equals}{path}"  # Such as .venv/bin/python, or ../data.

        def move(mention: re.Match[str]) -> str:
            is_own = is_projects_own(Path(f"{self._root}{mention[1]}"), self._root)
            return f"{checkout}{mention[1]}" if is_own else mention[0]

        return self._mention.sub(move, word)

    def _named_by(self, word: str) -> Path | None:
        """A bare word, as in `make build`, is not taken for a folder."""
        path = Path(
            os.path.normpath(self._root / self._here / self._mention.sub(lambda m: f"{self._root}{m[1]}", word))
        )
        return path if os.path.isfile(path) or ("/" in word and os.path.isdir(path)) else None  # noqa: PTH112, PTH113
