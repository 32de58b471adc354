"""Copies revisions out of the user's Git repository, which is only ever read."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from truthprof.errors import TruthprofError

#: Stands for the files as they are now. It is no valid name of a revision.
WORKING_TREE = "."
_SUBMODULE = "160000 "


class Repository:
    def __init__(self, inside: Path) -> None:
        self.root = Path(_git(inside, "rev-parse", "--show-toplevel")).resolve()

    def commit(self, revision: str) -> str:
        name = "HEAD" if revision == WORKING_TREE else revision
        try:
            found = _git(self.root, "rev-parse", "--verify", "--end-of-options", name)
            return _git(self.root, "rev-parse", "--verify", f"{found}^{{commit}}")
        except TruthprofError:
            raise TruthprofError(f"{self.root} has no revision {name}") from None

    def uncommitted(self, untracked: bool) -> list[str]:
        options = "--porcelain", "-z", "--no-renames", f"--untracked-files={'all' if untracked else 'no'}"
        return [entry[3:] for entry in _git(self.root, "status", *options).split("\0") if entry]

    def check_out(self, revision: str, target: Path) -> None:
        """Into a repository of its own that borrows our objects, since `git worktree` would leave a record in ours."""
        commit, store = self.commit(revision), self.root / _git(self.root, "rev-parse", "--git-common-dir")
        target.mkdir(parents=True, exist_ok=True)
        hashes = _git(self.root, "rev-parse", "--show-object-format")
        _git(target, "init", "--quiet", "--template=", f"--object-format={hashes}")
        (target / ".git/objects/info/alternates").write_bytes(os.fsencode(store / "objects"))
        tags = _git(self.root, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        if tags:  # Builds often take their version from these.
            (target / ".git/packed-refs").write_bytes(os.fsencode(tags + "\n"))
        if (store / "shallow").exists():
            shutil.copy(store / "shallow", target / ".git")
        _git(target, "update-ref", "--no-deref", "HEAD", commit)
        try:
            _git(target, "reset", "--quiet", "--hard", "--no-recurse-submodules")
        except TruthprofError as error:
            hint = "; a partial clone must have fetched the revision's files" * any(store.glob("objects/*/*.promisor"))
            raise TruthprofError(f"cannot check out {revision}: {error}{hint}") from None
        for entry in _git(target, "ls-files", "--stage", "-z").split("\0"):
            facts, _, path = entry.partition("\t")
            if facts.startswith(_SUBMODULE) and (self.root / path / ".git").exists():
                wanted = WORKING_TREE if revision == WORKING_TREE else facts.split()[1]
                Repository(self.root / path).check_out(wanted, target / path)
        if revision == WORKING_TREE:
            self._copy_changes(target)

    def _copy_changes(self, target: Path) -> None:
        changes = [(self.root / name, target / name) for name in self.uncommitted(untracked=True)]
        for _, copy in changes:
            if copy.is_symlink() or copy.is_file():
                copy.unlink()
        for original, copy in changes:
            if original.is_symlink() or original.is_file():
                if copy.is_dir():
                    shutil.rmtree(copy)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(original, copy, follow_symlinks=False)


@functools.cache
def environment_without_repository() -> dict[str, str]:
    """Within a Git hook, variables would lead every `git` back to the user's repository and index."""
    local = _call(["git", "rev-parse", "--local-env-vars"], dict(os.environ)).split()
    return {name: value for name, value in os.environ.items() if name not in local or "CONFIG_" in name}


def _git(folder: Path, *arguments: str) -> str:
    quiet = "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}"
    return _call(["git", "-C", str(folder), *quiet, *arguments], environment_without_repository())


def _call(command: list[str], environment: dict[str, str]) -> str:
    try:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise TruthprofError(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        complaint = os.fsdecode(done.stderr).strip().partition("\n")[0]
        raise TruthprofError(f"git: {complaint.removeprefix('fatal: ')}")
    return os.fsdecode(done.stdout).removesuffix("\n")
