"""How each function grows: in words, for the terminal and the page, and as JSON."""

import math
from typing import Any

from rich.console import Console
from rich.text import Text

from truthprof.experiments.scale.verdicts import Outcome, Scaling, at_the_end
from truthprof.model.growth import STEEPEST, Growth
from truthprof.model.profile import Frame
from truthprof.model.text import printable
from truthprof.views.as_json import known
from truthprof.views.calls import finely
from truthprof.views.captions import Caption, Code, code
from truthprof.views.summary import Summary
from truthprof.views.terminal import show_captions, show_grid, show_summary
from truthprof.views.text_plot import log_plot
from truthprof.views.wording import place, plural

CAUSES_SHOWN = 5
HEADINGS = ["at the largest n", "time", "own time", "calls", "function"]
_VERDICTS = {"work": "grows by itself", "calls": "called ever more often", "contains": "only contains the growth"}
#: With an interval that is wider than this, an exponent says nothing.
_VAGUE = 1.5


def summary(outcome: Outcome) -> Summary:
    whole = outcome.whole
    times = [f"n = {size:,}: {finely(one.value)}" for size, one in zip(whole.sizes, whole.amounts, strict=True)]
    checks = [plural(sum(outcome.runs), "timed run"), "exact counts", "95% intervals", f"in all, {power(whole)}"]
    return Summary(printable(outcome.title), times, checks, list(map(printable, outcome.notes)))


def causes(outcome: Outcome) -> list[Scaling]:
    return [scaling for scaling in outcome.functions if scaling.is_cause][:CAUSES_SHOWN]


def cause_captions(outcome: Outcome) -> list[Caption]:
    lines = []
    for rank, scaling in enumerate(causes(outcome), 1):
        growth, is_called = scaling.telling, scaling.verdict == "calls"
        size = plural(round(at_the_end(growth)), "time") if is_called else finely(at_the_end(growth))
        function = code(scaling.frame)._replace(remark=f"{size} at n = {growth.sizes[-1]:,}")
        lines.append(Caption(str(rank), power(growth), "calls of" if is_called else "own time of", function))
        if spot := scaling.caller if is_called else scaling.line:
            lines.append(Caption("", "", "mostly from" if is_called else "mostly at", code(spot)))
    return lines


def conclusion(outcome: Outcome) -> str:
    if (count := sum(scaling.is_cause for scaling in outcome.functions)) > CAUSES_SHOWN:
        return f"{count:,} functions grow faster than the input; these take longest."
    if count:
        return f"{plural(count, 'function')} {'grows' if count == 1 else 'grow'} faster than the input."
    whole = outcome.whole.amounts
    if whole[-1].value < 2 * whole[0].value:
        return "Nothing was shown to grow faster than the input, but start-up takes most of the time. Try larger sizes."
    return "Nothing was shown to grow faster than the input."


def table(outcome: Outcome, limit: int | None) -> list[tuple[list[str], Code]]:
    """The cells under `HEADINGS`."""
    return [
        (
            [finely(at_the_end(one.time)) if one.time else "", power(one.time), power(one.own), power(one.calls)],
            code(one.frame)._replace(remark=_VERDICTS.get(one.verdict or "", "")),
        )
        for one in outcome.functions[:limit]
    ]


def power(growth: Growth | None) -> str:
    if growth is None:
        return ""
    (value, low, high), first, last = growth.exponent, growth.amounts[0].estimate, growth.amounts[-1].estimate
    if low == high == 0 or (high - low > _VAGUE and last.low <= first.high < 2 * last.high):
        return "constant" if last.value < 2 * first.value else "unclear"
    if value >= STEEPEST:
        return f"steeper than n^{STEEPEST:g}"
    if not math.isfinite(high - low):
        return f"n^{value:.2f} (at least {low:.2f})" if math.isfinite(low) else "unclear"
    return f"n^{value:.2f} ({low:.2f} to {high:.2f})"


def plotted(outcome: Outcome) -> list[Scaling]:
    """The causes or, if there are none, whatever has the most time of its own."""
    timed = sorted((one for one in outcome.functions if one.own), key=lambda one: -at_the_end(one.own))
    return causes(outcome) or timed[:CAUSES_SHOWN]


def label(frame: Frame) -> str:
    return f"{printable(frame.function)}  {place(frame.file, frame.line)}"


def show_outcome(console: Console, outcome: Outcome, limit: int | None) -> None:
    show_summary(console, summary(outcome))
    console.print(Text(conclusion(outcome), "bold"))
    if lines := cause_captions(outcome):
        show_captions(console, lines)
    numbered = list(enumerate(plotted(outcome), 1))
    times = {f"{rank} {label(one.frame)}": one.own for rank, one in numbered if one.own and one.verdict != "calls"}
    calls = {f"{rank} {label(one.frame)}": one.calls for rank, one in numbered if one.calls and one.verdict == "calls"}
    for title, curves, wording in [("own time", times, finely), ("calls", calls, "{:,.0f}".format)]:
        if curves:
            points = {name: [amount.value for amount in growth.amounts] for name, growth in curves.items()}
            console.print()
            console.out("\n".join(log_plot(title, outcome.whole.sizes, points, wording, console.width)))
    rows = [
        [*map(Text, cells), Text.assemble((name.place, "cyan"), f"  {name.before}", (f"  {name.remark}", "yellow"))]
        for cells, name in table(outcome, limit)
    ]
    console.print()
    show_grid(console, [[Text(heading, "dim") for heading in HEADINGS], *rows])


def outcome_fields(outcome: Outcome, limit: int | None) -> dict[str, Any]:
    return {
        "sizes": list(outcome.whole.sizes),
        "runs": outcome.runs,
        "time": _growth(outcome.whole),
        "notes": outcome.notes,
        "functions": [
            _spot(one.frame)
            | {"flagged": one.is_cause, "verdict": one.verdict}
            | {"calls": _growth(one.calls), "time": _growth(one.time), "self": _growth(one.own)}
            | {"hot_line": one.line and _spot(one.line), "caller": one.caller and _spot(one.caller)}
            for one in outcome.functions[:limit]
        ],
    }


def _spot(frame: Frame) -> dict[str, Any]:
    return {"function": frame.function, "file": frame.file, "line": frame.line, "source": frame.source}


def _growth(growth: Growth | None) -> dict[str, Any] | None:
    return growth and {
        "values": [amount.value for amount in growth.amounts],
        **dict(zip(("exponent", "low", "high"), map(known, growth.exponent), strict=True)),
        "constant": growth.constant,
    }
