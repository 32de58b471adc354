"""One of the two things that are compared."""

import os
import random
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.experiments.compare.stopwatch import Run, time_run


class Contender(NamedTuple):
    #: A or B.
    name: str
    #: The command or the revision, for the user.
    title: str
    command: str
    #: Seconds after which a run counts as hung.
    patience: float
    folder: Path | None = None
    environment: Mapping[str, str] = os.environ
    #: For a revision: where it is checked out, and the working tree that this stands in for.
    checkout: Path | None = None
    working_tree: Path | None = None

    def attempt(self, **variables: str) -> Run:
        return time_run(self.command, self.folder, {**self.environment, **variables}, self.patience)

    def run(self, **variables: str) -> Run:
        return self.checked(self.attempt(**variables))

    def checked(self, run: Run, when: str = "") -> Run:
        if run.status == 0:
            return run
        if run.status is None:
            what = f"was stopped after {self.patience:g} s; if it needs longer, raise --time-limit"
        elif run.status < 0:
            what = f"was killed by signal {-run.status} ({signal.strsignal(-run.status)})"
        else:
            what = f"failed with status {run.status}"
        last_words = f": {run.last_words[-300:]}" if run.last_words and run.status else ""
        raise TruthprofError(f"{self.name} ({self.title}) {when}{what}{last_words}")


def hash_seed() -> dict[str, str]:
    """Both runs of a pair get the same, so that its luck cancels."""
    return {"PYTHONHASHSEED": str(random.randrange(1, 1 << 32))}
