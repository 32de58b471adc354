"""A causal profile in a table and sentences, for the terminal and the page."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from truthprof.experiments.causal.results import Prediction, Results
from truthprof.experiments.causal.stage import Point
from truthprof.model.speedups import Curve
from truthprof.model.statistics import Estimate
from truthprof.model.text import printable
from truthprof.views.wording import place, plural, seconds

SHOWN = (0.25, 0.5, 1.0)
HEADINGS = ("", "time", *(f"{speedup:.0%} faster" for speedup in SHOWN))
#: A smaller gain is not told from none.
_NOTHING = 0.02


class Row(NamedTuple):
    #: Under the HEADINGS.
    cells: Sequence[str]
    place: str
    code: str
    remark: str


def facts(results: Results) -> list[str]:
    state = "settled" if results.settled else "not settled"
    return [f"{plural(results.experiments, 'experiment')} in {seconds(results.seconds)}", f"ranking {state}"]


def points_of(results: Results) -> Sequence[Point | None]:
    """One for each table, the main one first. Without any experiment, a table has only shares."""
    return sorted(results.usual, key=lambda point: point != results.point) or [None] * bool(results.predictions)


def unit_of(results: Results, point: Point) -> str:
    usual = seconds(results.usual[point]) if results.usual[point] >= 1e-4 else f"{1e6 * results.usual[point]:.3g} µs"
    if point.kind == "runs":
        return f"the time of a whole run ({usual})"
    name = point.name if point.kind != "named" else point.name.rpartition("/")[2]
    return printable(f"the mean latency of {name} ({usual})" if point.is_latency else f"the time per {name} ({usual})")


def rows(results: Results, point: Point | None) -> list[Row]:
    return [_row(rank, prediction, point) for rank, prediction in enumerate(results.predictions, 1)]


def show_results(console: Console, results: Results) -> None:
    console.print("", Text.assemble((printable(results.title), "bold"), "   ", " · ".join(facts(results))), sep="\n")
    for point in points_of(results):
        if point:
            console.print("", Text(f"The fall in {unit_of(results, point)}, if this code were:", "dim"), sep="\n")
        table = Table(box=None, pad_edge=False, header_style="dim")
        for heading in HEADINGS:
            table.add_column(heading, justify="right", no_wrap=True)
        table.add_column(overflow="fold")
        for row in rows(results, point):
            remark = (f"\n{row.remark}" if row.remark else "", "dim")
            table.add_row(*row.cells, Text.assemble((row.place, "cyan"), "  ", row.code, remark))
        console.print(table)
    for note in results.notes:
        console.print("", Text(printable(note), "yellow"), sep="\n")


def _row(rank: int, prediction: Prediction, point: Point | None) -> Row:
    curve, where = prediction.curves.get(point) if point else None, prediction.place
    gains = [_gain(curve.gains[curve.speedups.index(speedup)]) if curve else "" for speedup in SHOWN]
    code = f"{where.function}()" if where.is_function else prediction.source[:80]
    remarks = [
        "" if not curve else _shape(curve) if prediction.share else "did not run, or only waited for other threads",
        "too brief to time, so its share is from samples" * prediction.brief,
        "100% is extrapolated" * prediction.extrapolated,
        "queues were still draining or filling" * prediction.unsteady,
    ]
    cells = [str(rank), f"{prediction.share:.0%}", *gains]
    return Row(cells, place(where.file, where.line), printable(code), "; ".join(filter(None, remarks)))


def _gain(gain: Estimate) -> str:
    margin = "?" if math.isnan(gain.low) else f"{100 * (gain.value - gain.low):.1f}"
    return f"{100 * gain.value:z.1f}% ±{margin}"


def _shape(curve: Curve) -> str:
    if min(curve.overall.high, curve.gains[-1].high) < -_NOTHING / 2:
        return "contention: making it faster slows the program down"
    if curve.knee is not None:
        return f"past about {5 * round(20 * curve.knee)}%, something else holds the program up"
    return (
        "does not hold the program up"
        if all(gain.high < 2 * _NOTHING for gain in curve.gains) and curve.overall.value < _NOTHING / 2
        else ""
    )
