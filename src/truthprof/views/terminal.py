"""The report as it appears in a terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from truthprof.model.profile import Profile
from truthprof.model.tally import Row, Tally
from truthprof.model.text import printable
from truthprof.model.vocabulary import Grouping
from truthprof.views.captions import Caption, Code, Section, captions, folding, job_sections
from truthprof.views.findings import find
from truthprof.views.jobs import JOBS_SHOWN
from truthprof.views.summary import Summary, summarise
from truthprof.views.topics import topic_sections
from truthprof.views.wording import amount, place, share

_SHOWN_AT_EACH_END = 20
#: With less room than this for the code, it goes on a line of its own.
_NARROWEST_CODE = 40


def show_findings(console: Console, tally: Tally, limit: int | None, hint: str | None) -> None:
    show_summary(console, summarise(tally))
    if lines := captions(find(tally, limit), tally.total):
        show_captions(console, lines)
        console.print()
    show_sections(console, topic_sections(tally), "")
    for key in ("route", "test") if tally.metric == "wall" else ():
        show_sections(console, *job_sections(tally.profile, key, limit and max(limit, JOBS_SHOWN)))
    _show_footer(console, folding(tally), hint)


def show_tests(console: Console, profile: Profile, limit: int | None, hint: str) -> None:
    tally = Tally(profile, "wall", fold_idle=True)
    show_summary(console, summarise(tally, with_basis=False))
    show_sections(console, *job_sections(profile, "test", limit))
    show_sections(console, topic_sections(tally), "")
    _show_footer(console, "", hint)


def show_table(console: Console, tally: Tally, grouping: Grouping, limit: int | None) -> None:
    show_summary(console, summarise(tally))
    # Plain lines, since a table of a hundred thousand rows would take minutes to lay out.
    lines = [f"{'self':>10}  {'inclusive':>10}  {'share':14}  {grouping}"]
    for row in tally.rows(grouping, limit):
        own, inclusive = amount(row.self, tally.unit), amount(row.inclusive.value, tally.unit)
        amounts = f"{own:>10}  {inclusive:>10}  {share(row.inclusive, tally.total):14}  "
        margin = "\n" + " " * (4 if console.width < len(amounts) + _NARROWEST_CODE else len(amounts))
        lines.append(
            (amounts if len(margin) > len(amounts) else amounts.rstrip() + margin) + margin.join(describe(row))
        )
    console.out("\n".join(lines))
    if folded := folding(tally):
        console.print("", Text(f"{folded} --idle shows them.", "dim"), sep="\n")


def show_summary(console: Console, summary: Summary) -> None:
    console.print(summary_text(summary), soft_wrap=not console.is_terminal)
    console.print()


def summary_text(summary: Summary) -> Text:
    heading = Text.assemble((summary.title, "bold"), "   ", " · ".join(summary.facts))
    warnings = (Text(warning, "red") for warning in summary.warnings)
    return Text("\n").join([heading, Text(" · ".join(summary.checks), "dim"), *warnings])


def show_captions(console: Console, lines: Sequence[Caption]) -> None:
    rows = [
        [Text(line.rank), Text(line.share, "bold"), Text(line.doing, "yellow"), code_text(line.code)]
        if line.rank
        else [Text(), Text(line.share, "dim"), Text(f"  {line.doing}", "dim"), code_text(line.code)]
        for line in lines
    ]
    show_grid(console, rows)


def show_grid(console: Console, rows: Sequence[Sequence[Text]]) -> None:
    """All columns but the last are short, and are never wrapped."""
    widths = [max(row[column].cell_len for row in rows) + 2 for column in range(len(rows[0]) - 1)]
    if console.width < sum(widths) + _NARROWEST_CODE:
        for *figures, rest in rows:
            console.print(Text("  ").join(figures))
            console.print(Text("   ") + rest, overflow="fold")
        return
    table = Table.grid(padding=(0, 2))
    for _ in widths:
        table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    for segments in console.render_lines(table, pad=False):
        line = Text.assemble(*[(segment.text, segment.style or "") for segment in segments])
        line.rstrip()
        console.print(line)


def code_text(code: Code) -> Text:
    text = Text.assemble((code.place, "cyan"), "  " * bool(code.place), code.before, (code.running, "underline"))
    return text.append(code.after).append(f"{'  ' * bool(text)}{code.remark}" * bool(code.remark), "dim")


def describe(row: Row) -> list[str]:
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


def show_sections(console: Console, sections: list[Section], remark: str) -> None:
    for section in sections:
        console.print(Text.assemble((section.name, "bold"), "   ", section.figures), overflow="fold")
        if section.captions:
            if section.basis:
                console.print(Text(f"  {section.basis}", "dim"))
            show_captions(console, [line._replace(rank=" " * bool(line.rank)) for line in section.captions])
    if remark:
        console.print(Text(remark, "dim"))
    if sections:
        console.print()


def _show_footer(console: Console, folded: str, hint: str | None) -> None:
    if footer := "   ".join(filter(None, [folded, hint and f"Next: {printable(hint)}"])):
        console.print(Text(footer, "dim"), soft_wrap=True)
