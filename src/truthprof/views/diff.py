"""A comparison in words, for the terminal and the page, and as JSON."""

from typing import Any, NamedTuple

from rich.console import Console
from rich.text import Text

from truthprof.model.comparison import Change, Comparison
from truthprof.model.idleness import process_time
from truthprof.model.text import printable
from truthprof.model.vocabulary import LIVE
from truthprof.views.captions import Code, code
from truthprof.views.summary import Summary
from truthprof.views.terminal import code_text, show_grid, show_summary
from truthprof.views.wording import amount, place, plural, seconds

NO_CHANGE = "no detectable change"
_ECHOES_NAMED = 3


class ChangeCaption(NamedTuple):
    rose: bool
    difference: str
    ratio: str
    amounts: str
    code: Code


def summarise_diff(comparison: Comparison, title: str) -> Summary:
    old, new = comparison.totals
    metric = "/".join(dict.fromkeys(comparison.metrics))
    facts = [f"{printable(metric)} {_amount(old, comparison)} → {_amount(new, comparison)}"]
    counts = f"{len(comparison.before)} against {plural(len(comparison.after), 'recording')}"
    checks = [
        _basis(comparison) if comparison.pooled else counts,
        f"{plural(comparison.comparisons, 'amount')} compared, at a 5% risk of any false alarm",
    ]
    return Summary(printable(title), facts, checks, list(map(printable, comparison.notes)))


def change_captions(comparison: Comparison) -> list[ChangeCaption]:
    return [_caption(change, comparison) for change in comparison.changes]


def conclusions(comparison: Comparison) -> list[str]:
    sentences = []
    if not comparison.changes and not (comparison.overall and comparison.repeated):
        sentences.append(f"There is {NO_CHANGE}{' in any share' * bool(comparison.overall)}.")
    if factor := comparison.overall:
        what = "Everything else" if comparison.changes else "Everything" if comparison.pooled else "The run as a whole"
        how = f"{what} took {abs(factor - 1):.0%} {'more' if factor > 1 else 'less'}"
        machine = f", evenly, as on a machine that ran {'slower' if factor > 1 else 'faster'} overall"
        fleet = f", evenly, as {'under more load or on slower' if factor > 1 else 'under less load or on faster'} hosts"
        sentences.append(f"{how}{'' if comparison.repeated else fleet if comparison.pooled else machine}.")
    if comparison.pooled:
        sentences += ["A lasting difference in the work that the two sides were given also shows as a change."] * bool(
            comparison.changes
        )
    elif not comparison.repeated:
        sentences.append("With one recording on a side, run-to-run noise is unknown. Give three a side to measure it.")
    return sentences


def show_diff(console: Console, comparison: Comparison, title: str) -> None:
    show_summary(console, summarise_diff(comparison, title))
    rows = [
        [
            Text(row.difference, "bold red" if row.rose else "bold green"),
            Text(row.ratio),
            Text(row.amounts, "dim"),
            code_text(row.code),
        ]
        for row in change_captions(comparison)
    ]
    if rows:
        show_grid(console, rows)
        console.print()
    for sentence in conclusions(comparison):
        console.print(sentence)


def diff_fields(comparison: Comparison) -> dict[str, Any]:
    """docs/reference.md describes each field; fields may be added, but never change."""
    changes = [_fields(change, comparison, None) for change in comparison.changes]
    changes += [_fields(echo, comparison, cause) for cause, c in enumerate(comparison.changes) for echo in c.echoes]
    old, new = _process_times(comparison) if comparison.pooled else (None, None)
    basis = [f"{_basis(comparison)}."] if comparison.pooled else []
    return {
        "metric": comparison.metrics[-1],
        "unit": comparison.unit,
        "before": {"total": comparison.totals[0], "recordings": len(comparison.before), "process_time": old},
        "after": {"total": comparison.totals[1], "recordings": len(comparison.after), "process_time": new},
        "noise_known": comparison.repeated,
        "compared": comparison.comparisons,
        "overall": comparison.overall,
        "changes": changes,
        "notes": [*basis, *comparison.notes, *conclusions(comparison)],
    }


def _process_times(comparison: Comparison) -> list[float]:
    return [float(sum(process_time(p).sum() for p in side)) for side in (comparison.before, comparison.after)]


def _basis(comparison: Comparison) -> str:
    old, new = map(seconds, _process_times(comparison))
    each = "process" if comparison.metrics[0] == LIVE else "process-second"
    return f"Amounts are per {each}, from {old} against {new} of process time"


def _amount(value: float, comparison: Comparison) -> str:
    """A second of a mostly idle process holds little of any one function."""
    is_tiny = comparison.pooled and comparison.unit == "seconds" and value < 0.0009995
    return f"{value * 1e6:.0f} µs" if is_tiny else amount(value, comparison.unit)


def _caption(change: Change, comparison: Comparison) -> ChangeCaption:
    frame, (value, _, high) = change.frame, change.difference
    difference = f"{'+' if value > 0 else '-'}{_amount(abs(value), comparison)} ±{_amount(high - value, comparison)}"
    ratio = "new" if not change.before else "gone" if not change.after else f"{value / change.before:+.0%}"
    amounts = f"{_amount(change.before, comparison)} → {_amount(change.after, comparison)}"
    what = (
        code(frame)
        if comparison.grain == "line"
        else Code(place(frame.file, frame.first_line), printable(frame.function))
    )
    echoes = sorted(change.echoes, key=lambda echo: echo.before + echo.after)
    names = list(
        dict.fromkeys(printable(echo.frame.function) for echo in echoes if echo.frame.function != frame.function)
    )
    more = f" and {len(names) - _ECHOES_NAMED:,} more" * (len(names) > _ECHOES_NAMED)
    remarks = ["its own lines"] * (change.kind == "self") + [
        f"also shows in {', '.join(names[:_ECHOES_NAMED])}{more}"
    ] * bool(names)
    return ChangeCaption(value > 0, difference, ratio, amounts, what._replace(remark="; ".join(remarks)))


def _fields(change: Change, comparison: Comparison, cause: int | None) -> dict[str, Any]:
    frame, (value, low, high) = change.frame, change.difference
    return {
        "function": frame.function,
        "file": frame.file,
        "line": frame.line if comparison.grain == "line" else frame.first_line,
        "kind": change.kind,
        "before": change.before,
        "after": change.after,
        "change": value,
        "low": low,
        "high": high,
        "ratio": change.after / change.before if change.before else None,
        "cause": cause,
    }
