"""The outcome of timing two commands, for the terminal and as JSON."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from rich.console import Console
from rich.text import Text

from truthprof.experiments.compare.race import Timings
from truthprof.model.arrays import Floats
from truthprof.model.comparison import Comparison
from truthprof.model.statistics import Estimate
from truthprof.model.steadiness import find_drift, find_humps
from truthprof.model.text import printable
from truthprof.model.vocabulary import Unit
from truthprof.views.diff import diff_fields, show_diff
from truthprof.views.terminal import show_grid
from truthprof.views.wording import amount, plural, seconds

_STYLES = {"slower": "bold red", "faster": "bold green"}
_ENDINGS = {
    "precise": "until the interval was tight",
    "time limit": "until the time limit",
    "interrupted": "until Ctrl-C",
}


class Outcome(NamedTuple):
    titles: Sequence[str]
    timings: Timings
    #: Where the time moved, if there are profiles.
    moved: Comparison | None
    notes: Sequence[str]


def describe_ratio(ratio: Estimate) -> str:
    return f"{_change(ratio.value)} {_interval(ratio)}"


def show_outcome(console: Console, outcome: Outcome) -> None:
    titles, timings, moved, notes = outcome
    for name, title in zip("AB", titles, strict=True):
        console.print(Text.assemble((name, "bold"), "  ", printable(title)), soft_wrap=True)
    pairs = plural(timings.seconds.shape[1], "pair")
    console.print(Text(f"{pairs} of runs, {_ENDINGS[timings.ending]} · means, with 95% intervals\n", "dim"))
    rows = [
        _row("time", timings, timings.seconds, "seconds"),
        _row("CPU", timings, timings.cpu, "seconds"),
        _row("peak memory", timings, timings.memory, "bytes"),
    ]
    show_grid(console, rows)
    console.print()
    console.print(Text(_conclusion(timings), _STYLES.get(timings.verdict, "bold")))
    for warning in warnings(timings):
        console.print(Text(warning, "yellow"))
    for note in notes:
        console.print(Text(printable(note), "dim"))
    if moved and moved.changes:
        console.print()
        show_diff(console, moved, "Where the time moved, in separate profiled runs")
    elif moved:
        runs = plural(len(moved.before), "profiled run")
        console.print(Text(f"In {runs} a side, no {moved.grain} changed by more than the noise.", "dim"))


def outcome_fields(outcome: Outcome) -> dict[str, Any]:
    """docs/reference.md describes each field; fields may be added, but never change."""
    titles, timings, moved, notes = outcome
    series = {"time": timings.seconds, "cpu": timings.cpu, "memory": timings.memory}
    sides = {
        name: {"title": titles[side], "times": timings.seconds[side].tolist()}
        | {key: float(amounts[side].mean()) for key, amounts in series.items()}
        for side, name in enumerate("ab")
    }
    return {
        **_ratio_fields(timings.ratio(timings.seconds)),
        "verdict": timings.verdict,
        "cpu": _ratio_fields(timings.ratio(timings.cpu)),
        "memory": _ratio_fields(timings.ratio(timings.memory)),
        **sides,
        "pairs": timings.seconds.shape[1],
        "stopped": timings.ending,
        "warnings": warnings(timings),
        "notes": list(notes),
        "diff": moved and diff_fields(moved),
    }


def warnings(timings: Timings) -> list[str]:
    found = []
    for name, times in zip("AB", timings.seconds, strict=True):
        if drift := find_drift(times):
            found.append(
                f"{name}'s times drifted from {seconds(drift.early)} to {seconds(drift.late)}: "
                "the machine changed, or a run leaves something behind for the next."
            )
        if humps := find_humps(times):
            found.append(
                f"{name}'s times have two humps, near {seconds(humps.fast)} and {seconds(humps.slow)} "
                f"({humps.slow_share:.0%} of runs), so the mean is typical of neither."
            )
    return found


def _conclusion(timings: Timings) -> str:
    ratio = timings.ratio(timings.seconds)
    if timings.verdict not in _STYLES:
        return f"There is {timings.verdict}."
    return f"B is {timings.verdict}: it takes {ratio.value:.{3 if 0.9 < ratio.value < 1.1 else 2}f} times as long as A."


def _row(name: str, timings: Timings, amounts: Floats, unit: Unit) -> list[Text]:
    ratio, means = timings.ratio(amounts), " → ".join(amount(side.mean(), unit) for side in amounts)
    return [Text(name), Text(means), Text(_change(ratio.value), "bold"), Text(_interval(ratio), "dim")]


def _change(ratio: float) -> str:
    return f"{ratio - 1:+,.{1 if ratio < 2 else 0}%}"


def _interval(ratio: Estimate) -> str:
    return (
        "(too few runs for an interval)"
        if math.isinf(ratio.high)
        else f"({_change(ratio.low)} to {_change(ratio.high)})"
    )


def _ratio_fields(ratio: Estimate) -> dict[str, float | None]:
    return {"ratio": ratio.value, "low": ratio.low, "high": None if math.isinf(ratio.high) else ratio.high}
