"""How numbers and places are written in the terminal."""

import os
from pathlib import Path, PurePosixPath

from truthprof.profile.origin import import_path
from truthprof.profile.statistics import Estimate
from truthprof.profile.text import printable
from truthprof.profile.vocabulary import State

STATE_NAMES = {State.RUNNING: "running", State.QUEUED: "waiting for a CPU", State.WAITING: "waiting"}


def seconds(value: float) -> str:
    if value < 0.9995:
        return f"{value * 1000:.{1 if value < 0.00995 else 0}f} ms"
    return f"{value:,.{2 if value < 9.995 else 1}f} s"


def share(estimate: Estimate, total: float) -> str:
    """A percentage, and in points the larger of its two margins."""
    value, low, high = (100 * min(bound / total, 1) for bound in estimate)
    margin = max(value - low, high - value, 0.1)
    return f"{value:3.{0 if value >= 9.95 else 1}f}% ±{margin:<3.{0 if margin >= 9.95 else 1}f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def place(file: str, line: int) -> str:
    if not file:
        return ""
    short = import_path(file)
    if short == file and file.startswith("/"):
        below_here = file.removeprefix(f"{Path.cwd()}{os.sep}")
        short = below_here if below_here != file else "/".join(PurePosixPath(file).parts[1:][-2:])
    return printable(f"{short}:{line}")
