"""How numbers and places are written in the terminal."""

import math
import os
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from rich.filesize import decimal

from truthprof.model.origin import import_path
from truthprof.model.text import printable
from truthprof.model.vocabulary import EARLIER, GC, NO_PYTHON_FRAME, TASK, UNKNOWN_HOLDER, UNREAD, UNSAMPLED, Unit

if TYPE_CHECKING:  # It loads numpy, which `dump` does without.
    from truthprof.model.statistics import Estimate

MEANINGS = {
    NO_PYTHON_FRAME: "the interpreter starting or shutting down, or a native thread",
    GC: "the garbage collector",
    EARLIER: "objects that were made before sampling began, or too few to be sampled",
    TASK: "a task that the one above waits for",
    UNKNOWN_HOLDER: "being handed over, or taken by a bare acquire(), which `run --locks` follows",
    UNREAD: "stacks that could not be read",
    UNSAMPLED: "time that the kernel counted and no sample saw, as before a new process is found",
}


def seconds(value: float) -> str:
    if value < 0.9995:
        return f"{value * 1000:.{1 if value < 0.00995 else 0}f} ms"
    value, unit = (value, "s") if value < 9999.95 else (value / 3600, "h")
    return f"{value:,.{2 if value < 9.995 else 1}f} {unit}"


def amount(value: float, unit: Unit) -> str:
    if unit == "count":
        return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
    return seconds(value) if unit == "seconds" else decimal(round(value))


def estimated(estimate: "Estimate", unit: Unit) -> str:
    """An amount, and the larger of its margins as a share of it."""
    value, low, high = estimate
    margin = max(value - low, high - value) / value if value else 0
    return amount(value, unit) + (f" ±{margin:.0%}" if margin >= 0.005 else "")


def share(estimate: "Estimate", total: float) -> str:
    """A percentage and, in points, the larger of its two margins, or both if they are far apart."""
    value, low, high = (100 * min(bound / total, 1) for bound in estimate)
    if math.isnan(low) or estimate.low == estimate.high:
        return f"{_points(value):>3}%"
    below, above = max(value - low, 0.1), max(high - value, 0.1)
    if abs(above - below) > max(1, min(below, above)):
        return f"{_points(value):>3}% +{_points(above)} -{_points(below)}"
    return f"{_points(value):>3}% ±{_points(max(below, above))}"


def _points(value: float) -> str:
    return f"{value:.{0 if value >= 9.95 else 1}f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def place(file: str, line: int) -> str:
    if not file:
        return ""
    short = import_path(file)
    if short == file and file.startswith("/"):
        below_here = file.removeprefix(f"{Path.cwd()}{os.sep}")
        short = below_here if below_here != file else "/".join(PurePosixPath(file).parts[1:][-2:])
    return printable(f"{short}:{line}" if line else short)
