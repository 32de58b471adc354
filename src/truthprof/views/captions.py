"""Findings and jobs in words, for the terminal, the live view and the page to lay out."""

from typing import NamedTuple

from truthprof.model.profile import Frame, Profile
from truthprof.model.tally import Tally
from truthprof.model.text import printable
from truthprof.views.findings import Finding
from truthprof.views.jobs import JobGroup, job_groups
from truthprof.views.wording import MEANINGS, STATE_NAMES, place, plural, seconds, share

_MOSTLY = 0.5
_WORTH_NAMING = 0.15


class Code(NamedTuple):
    """A line of source, split around the part that was running; or else a function's name, in `before`."""

    place: str
    before: str
    running: str = ""
    after: str = ""
    remark: str = ""


class Caption(NamedTuple):
    #: Empty for a line that only says more about the one above.
    rank: str
    share: str
    doing: str
    code: Code
    frame: Frame | None = None


class JobSection(NamedTuple):
    name: str
    figures: str
    #: What the captions' shares are of.
    basis: str
    captions: list[Caption]


def captions(findings: list[Finding], total: float) -> list[Caption]:
    lines = []
    for rank, finding in enumerate(findings, 1):
        lines.append(
            Caption(str(rank), share(finding.estimate, total), _doing(finding), code(finding.frame), finding.frame)
        )
        for spot in finding.inside:
            doing = "mostly in" if spot.estimate.value > _MOSTLY * finding.estimate.value else "partly in"
            lines.append(Caption("", share(spot.estimate, total), doing, code(spot.frame, library=True), spot.frame))
    return lines


def job_sections(profile: Profile, key: str, limit: int | None) -> tuple[list[JobSection], str]:
    """With a remark on those left out."""
    groups, count = job_groups(profile, key, limit)
    remark = f"{plural(count - len(groups), f'more {key}')} took less time." if count > len(groups) else ""
    return [_job_section(group, key) for group in groups], remark


def folding(tally: Tally) -> str:
    if idle := int(tally.idle_threads.sum()) if tally.folded else 0:
        return f"{plural(idle, 'idle thread')} folded."
    return f"{seconds(tally.folded)} of idle waiting folded." if tally.folded > 0.01 * tally.total else ""


def code(frame: Frame, library: bool = False) -> Code:
    where = place(frame.file, frame.line)
    if library or not frame.source.strip():
        return Code(where, printable(frame.function), remark="" if frame.file else MEANINGS.get(frame.function, ""))
    source = frame.source.encode(errors="backslashreplace")
    start = max(frame.column, len(source) - len(source.lstrip()))
    end = frame.end_column if frame.end_line == frame.line and frame.column >= 0 else len(source)
    before, span, after = (part.decode(errors="replace") for part in (source[:start], source[start:end], source[end:]))
    if not before.strip() and not after.strip():
        return Code(where, printable(span.strip()))
    return Code(where, printable(before.lstrip()), printable(span), printable(after.rstrip()))


def _job_section(group: JobGroup, key: str) -> JobSection:
    lines = captions([finding._replace(inside=[]) for finding in group.findings], group.whole)
    if group.unseen > _WORTH_NAMING * group.whole:
        unseen = Code("", "", remark="suspended in an await, or between samples")
        lines.append(Caption("", f"{group.unseen / group.whole:4.0%}", "not seen", unseen))
    if key == "test":
        return JobSection(printable(group.name), seconds(group.total), "", lines)
    figures = f"{plural(group.number, 'request')} · p50 {seconds(group.p50)} · p99 {seconds(group.p99)}"
    basis = f"slowest 5% ({plural(group.slowest, 'request')}, {seconds(group.slowest_total / group.slowest)} each):"
    return JobSection(printable(group.name), figures, basis, lines)


def _doing(finding: Finding) -> str:
    if not finding.states:
        return ""
    first, *others = sorted(finding.states, key=lambda state: -finding.states[state])
    mixed = any(finding.states[state] >= _WORTH_NAMING for state in others)
    return f"{finding.states[first]:.0%} {STATE_NAMES[first]}" if mixed else STATE_NAMES[first]
