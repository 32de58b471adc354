"""The audit in tables and sentences, for the terminal and the page."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from truthprof.experiments.audit.heap import HeapAudit
from truthprof.experiments.audit.known import Audit, Result
from truthprof.experiments.audit.own_program import ProgramAudit, Targeted
from truthprof.experiments.audit.profilers import Profiler
from truthprof.model.statistics import Estimate
from truthprof.model.text import printable
from truthprof.views.verdicts import program_verdict, verdict
from truthprof.views.wording import place, seconds

_COLUMNS = {
    "error": "error",
    "by line": "line_error",
    "distortion": "distortion",
    "impossible": "impossible",
    "lost": "lost",
    "run to run": "repeatability",
    "slowdown": "slowdown",
}
_SLOPES = "A slope is the time that a profiler reported for each second really added. 1 is right."
_WIDTHS = "95 in 100 intervals should cover the truth. Their width is given as a multiple of the theoretical one."
_UNITS = "Points of 100, ± a 95% interval from repeated runs. An error includes chance; a named bias does not."


class Section(NamedTuple):
    title: str = ""
    outcome: str = ""
    trusted: bool = False
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    sentences: Sequence[str] = ()
    #: Whether the table is more than a terminal has room for.
    detail: bool = False


def known_sections(audits: Sequence[Audit]) -> list[Section]:
    """One profiler is shown case by case, and several first by their worst figures."""
    worst = [[audit.profiler.name, *_worst(audit)] for audit in audits]
    sections = [Section(headings=["worst case", *_COLUMNS], rows=worst * (len(audits) > 1), sentences=[_UNITS])]
    for audit in audits:
        outcome = "trusted" if audit.trusted else "biased" if audit.biases else "no verdict"
        rows = [[result.case.name, *_cells(result)] for result in audit.results]
        table, sentences = (["case", *_COLUMNS, ""], rows), [*verdict(audit), *_overhead(audit)]
        sections.append(Section(_title(audit.profiler), outcome, audit.trusted, *table, sentences, len(audits) > 1))
    return sections


def program_sections(audits: Sequence[ProgramAudit]) -> list[Section]:
    sections = [Section(sentences=[_SLOPES])]
    for audit in audits:
        sentences = [
            f"With all hot code slowed by {uniform.achieved:.0%}, its shares moved {_figure(uniform.moved)} points."
            f" The true shares moved {uniform.truly_moved:.1f}."
            + ("" if uniform.chance is None else f" Two like runs differ by {uniform.chance:.1f}.")
            for uniform in filter(None, [audit.uniform])
        ]
        table = ["slowed", "by", "slope", "the rest went to"], list(map(_slope_row, audit.targeted))
        sections.append(Section(_title(audit.profiler), program_verdict(audit), audit.trusted, *table, sentences))
    return sections


def heap_sections(audit: HeapAudit) -> list[Section]:
    rows = [
        [row.case, row.metric, f"{row.covered} of {row.estimates}", f"{row.bias:+.1%}", f"{row.width:.2f}"]
        for row in audit.rows
    ]
    headings, outcome = ["case", "metric", "covered", "mean error", "width"], "trusted" if audit.trusted else "biased"
    return [Section("truthprof --heap", outcome, audit.trusted, headings, rows, [_WIDTHS])]


def show_sections(console: Console, sections: Sequence[Section]) -> None:
    for section in sections:
        if section.title:
            outcome = printable(section.outcome), "green" if section.trusted else "red"
            console.print("", Text.assemble((printable(section.title), "bold"), ": ", outcome), sep="\n")
        if section.rows and not section.detail:
            table = Table(*section.headings, box=None, pad_edge=False, header_style="dim")
            for row in section.rows:
                table.add_row(*(Text(printable(cell)) for cell in row))
            console.print(table)
        for sentence in map(printable, section.sentences):
            console.print(f"  {sentence}" if section.title else Text(sentence, "dim"))


def _title(profiler: Profiler) -> str:
    return f"{profiler.name} {profiler.version}".strip()


def _figure(estimate: Estimate | None, digits: int = 1) -> str:
    if estimate is None:
        return "-"
    digits = digits if abs(estimate.value) < 10 else 0
    margin = estimate.high - estimate.value
    return f"{estimate.value:z.{digits}f}" + (
        "" if math.isnan(margin) else f" ±{margin:.{digits if margin < 10 else 0}f}"
    )


def _cells(result: Result) -> list[str]:
    if not result.score:
        return [*["-"] * len(_COLUMNS), result.status]
    remark = "unclear" if result.status == "unclear" else ", ".join(result.score.biases)
    return [*(_figure(result.score.figures.get(name)) for name in _COLUMNS.values()), remark]


def _all(audit: Audit, name: str) -> list[Estimate]:
    return [result.score.figures[name] for result in audit.results if result.score and name in result.score.figures]


def _worst(audit: Audit) -> list[str]:
    return [_figure(max(_all(audit, name), default=None)) for name in _COLUMNS.values()]


def _overhead(audit: Audit) -> list[str]:
    if not _all(audit, "cpu"):
        return []
    slowdown, cpu, memory, disk = (
        statistics.median(figure.value for figure in _all(audit, name))
        for name in ("slowdown", "cpu", "memory", "disk")
    )
    own = f"{seconds(cpu)} of CPU, {decimal(round(memory))} of memory and {decimal(round(disk))} of disk"
    return [f"A typical run was {slowdown:z.0f}% slower, and the profiler took {own}."]


def _slope_row(result: Targeted) -> list[str]:
    site = result.target.site
    where = place(site.file, site.line)
    name = f"{result.target.function}  {where}" if site.is_function else f"the statement at {where}"
    if not result.slope:
        return [name, "", "not applicable", ""]
    sizes = dict.fromkeys(step.asked for step in result.steps if step.asked)
    achieved = [statistics.mean(step.account.achieved for step in result.steps if step.asked == size) for size in sizes]
    elsewhere = ", ".join(f"{function} {slope:.2f}" for function, slope in result.elsewhere)
    missing = "nowhere that stands out" if result.bias and result.slope.value < 1 else ""
    return [name, " ".join(f"+{share:.0%}" for share in achieved), _figure(result.slope, 2), elsewhere or missing]
