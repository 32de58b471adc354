"""The report as it appears in a terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from truthprof.model.profile import Frame
from truthprof.model.tally import Grouping, Row, Tally
from truthprof.model.text import printable
from truthprof.model.vocabulary import State
from truthprof.views.findings import Finding, find
from truthprof.views.summary import show_summary
from truthprof.views.wording import MEANINGS, STATE_NAMES, amount, place, plural, seconds, share

_MOSTLY = 0.5
_WORTH_NAMING = 0.15
_SHOWN_AT_EACH_END = 20


def show_findings(console: Console, tally: Tally, limit: int | None, hint: str | None) -> None:
    show_summary(console, tally)
    table = Table.grid(padding=(0, 2))
    for _ in range(3):
        table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for rank, finding in enumerate(find(tally, limit), 1):
        part = Text(share(finding.estimate, tally.total), "bold")
        table.add_row(str(rank), part, Text(_doing(finding), "yellow"), _line(finding.frame))
        for spot in finding.inside:
            mostly = spot.estimate.value > _MOSTLY * finding.estimate.value
            part = Text(share(spot.estimate, tally.total), "dim")
            table.add_row(
                "", part, Text("  mostly in" if mostly else "  partly in", "dim"), _line(spot.frame, library=True)
            )
    if table.row_count:
        for segments in console.render_lines(table, pad=False):
            line = Text.assemble(*[(segment.text, segment.style or "") for segment in segments])
            line.rstrip()
            console.print(line)
        console.print()
    if footer := "   ".join(filter(None, [_folded(tally), hint and f"Next: {printable(hint)}"])):
        console.print(Text(footer, "dim"), soft_wrap=True)


def show_table(console: Console, tally: Tally, grouping: Grouping, limit: int | None) -> None:
    show_summary(console, tally)
    # Plain lines, since a table of a hundred thousand rows would take minutes to lay out.
    lines = [f"{'self':>10}  {'inclusive':>10}  {'share':14}  {grouping}"]
    for row in tally.rows(grouping, limit):
        own, inclusive = amount(row.self, tally.unit), amount(row.inclusive.value, tally.unit)
        amounts = f"{own:>10}  {inclusive:>10}  {share(row.inclusive, tally.total):14}  "
        lines.append(amounts + f"\n{' ' * len(amounts)}".join(_describe(row)))
    console.out("\n".join(lines))
    if folded := _folded(tally):
        console.print("", Text(f"{folded} --idle shows them.", "dim"), sep="\n")


def _doing(finding: Finding) -> str:
    if not finding.states:
        return ""
    first, *others = sorted(
        (state for state in State if finding.states[state] >= _WORTH_NAMING), key=lambda state: -finding.states[state]
    )
    return f"{finding.states[first]:.0%} {STATE_NAMES[first]}" if others else STATE_NAMES[first]


def _line(frame: Frame, library: bool = False) -> Text:
    """The place and its source, with the part that was running underlined."""
    text = Text.assemble((place(frame.file, frame.line), "cyan"), "  " if frame.file else "")
    if not frame.file and frame.function in MEANINGS:
        return text.append(frame.function).append(f"  {MEANINGS[frame.function]}", "dim")
    if library or not frame.source.strip():
        return text.append(printable(frame.function))
    source = frame.source.encode(errors="backslashreplace")
    start = max(frame.column, 0)
    end = frame.end_column if frame.end_line == frame.line and frame.column >= 0 else len(source)
    before, span, after = (part.decode(errors="replace") for part in (source[:start], source[start:end], source[end:]))
    whole_line = not before.strip() and not after.strip()
    text.append(printable(before.lstrip()))
    text.append(printable(span.strip() if whole_line else span), None if whole_line else "underline")
    return text.append(printable(after.rstrip()))


def _describe(row: Row) -> list[str]:
    if row.thread:
        ids = [
            f"{kind} {number}" for kind, number in [("process", row.thread.pid), ("thread", row.thread.tid)] if number
        ]
        return [printable(f"{row.thread.name}  ({', '.join(ids)})" if ids else row.thread.name)]
    if row.stack is None:
        return [_named(row.function, row.file, row.line, row.source)]
    lines = [_named(*frame.line_key, frame.source) for frame in reversed(row.stack)]
    if (cut := len(lines) - 2 * _SHOWN_AT_EACH_END) > 1:
        lines[_SHOWN_AT_EACH_END:-_SHOWN_AT_EACH_END] = [f"[{cut:,} frames cut]"]
    return lines


def _named(function: str, file: str, line: int, source: str) -> str:
    return "  ".join(filter(None, [printable(function), place(file, line), printable(source.strip())]))


def _folded(tally: Tally) -> str:
    if idle := int(tally.idle_threads.sum()) if tally.folded else 0:
        return f"{plural(idle, 'idle thread')} folded."
    return f"{seconds(tally.folded)} of idle waiting folded." if tally.folded > 0.01 * tally.total else ""
