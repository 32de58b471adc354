"""Findings and jobs in words, for the terminal, the live view and the page to lay out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from truthprof.model.activity import NAMES, Activity
from truthprof.model.idleness import process_time
from truthprof.model.origin import Origin, origin_of
from truthprof.model.profile import Frame, Profile
from truthprof.model.tally import Tally
from truthprof.model.text import printable
from truthprof.model.vocabulary import GC, TASK_WALL, UNKNOWN_HOLDER
from truthprof.views.details import WORTH_NAMING, Details
from truthprof.views.findings import Finder, Finding
from truthprof.views.jobs import JobGroup, job_groups
from truthprof.views.wording import MEANINGS, place, plural, seconds, share

_MOSTLY = 0.5
_HOLDING = {"lock": "holding a lock", "gil": "holding the GIL"}
_LOOP_LINES = 3
_WORTH_DETAILS = 0.06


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


class Section(NamedTuple):
    name: str
    figures: str
    #: What the captions' shares are of.
    basis: str
    captions: list[Caption]


def captions(findings: list[Finding], total: float) -> list[Caption]:
    lines = []
    for rank, (frame, estimate, inside, details) in enumerate(findings, 1):
        lines.append(Caption(str(rank), share(estimate, total), _doing(details, estimate.value), code(frame), frame))
        for spot in inside:
            doing = "mostly in" if spot.estimate.value > _MOSTLY * estimate.value else "partly in"
            doing, library = ("set off by", False) if frame.function == GC else (doing, True)
            lines.append(Caption("", share(spot.estimate, total), doing, code(spot.frame, library), spot.frame))
        if details and (rank == 1 or estimate.value >= _WORTH_DETAILS * total):
            lines += _more(details, total)
    return lines


def loop_sections(tally: Tally) -> list[Section]:
    """What holds an event loop up, and where the user's own tasks wait."""
    makers = {"loop-block": _blocking_section, TASK_WALL: _task_section}
    metrics = [metric for metric in makers if tally.metric == "wall" and tally.profile.has(metric)]
    finder = Finder(tally.profile) if metrics else None
    sections = [makers[metric](tally.of(metric), finder) for metric in metrics if finder]
    return [section for section in sections if section.captions]


def _blocking_section(blocking: Tally, finder: Finder) -> Section:
    profile = blocking.profile
    whole, name = (
        (process_time(profile).sum(), "process time") if profile.known.pooled else (profile.elapsed, "the run")
    )
    blockers = [
        Caption("•", share(estimate, whole), _blockings(details) or _doing(details, estimate.value), code(frame), frame)
        for frame, estimate, _, details in finder.findings(blocking, _LOOP_LINES)
        if details and estimate.value > 0.01 * whole > 0
    ]
    return Section("Blocking the event loop", f"as shares of {name}", "", blockers)


def _task_section(tasks: Tally, finder: Finder) -> Section:
    waits = [
        finding._replace(inside=[])
        for finding in finder.findings(tasks, 2 * _LOOP_LINES)
        if origin_of(finding.frame.file) is Origin.OWN
        and finding.details
        and finding.details.activities.get(Activity.SUSPENDED, 0) > _MOSTLY
    ]
    figures = f"as shares of {seconds(tasks.total)} of task time"
    return Section("Where tasks wait", figures, "", captions(waits[:_LOOP_LINES], tasks.total))


def job_sections(profile: Profile, key: str, limit: int | None) -> tuple[list[Section], str]:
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


def _job_section(group: JobGroup, key: str) -> Section:
    worthwhile = group.findings[:1] + [f for f in group.findings[1:] if f.estimate.value >= WORTH_NAMING * group.whole]
    lines = captions([finding._replace(inside=[]) for finding in worthwhile], group.whole)
    if group.unseen > WORTH_NAMING * group.whole:
        unseen = Code("", "", remark="between samples")
        lines.append(Caption("", f"{group.unseen / group.whole:4.0%}", "not seen", unseen))
    if key == "test":
        return Section(printable(group.name), seconds(group.total), "", lines)
    figures = f"{plural(group.number, 'request')} · p50 {seconds(group.p50)} · p99 {seconds(group.p99)}"
    basis = f"slowest 5% ({plural(group.slowest, 'request')}, {seconds(group.slowest_total / group.slowest)} each):"
    return Section(printable(group.name), figures, basis, lines)


def _doing(details: Details | None, whole: float) -> str:
    if not details:
        return ""
    if blamed := [blamed for blamed in details.blamed if blamed.estimate.value > whole / 3]:
        return _HOLDING[max(blamed, key=lambda blamed: blamed.estimate.value).kind]
    if not details.activities:
        return ""
    shares = {NAMES[activity]: part for activity, part in details.activities.items()}
    if details.native > _MOSTLY * details.activities.get(Activity.RUNNING, math.inf):
        shares["running native code"] = shares.pop(NAMES[Activity.RUNNING])
    first, *others = sorted(shares, key=lambda name: -shares[name])
    return f"{shares[first]:.0%} {first}" if any(shares[name] >= WORTH_NAMING for name in others) else first


def _more(details: Details, total: float) -> Iterator[Caption]:
    for text, estimate in details.calls:
        call, _, subject = printable(text).partition(" ")
        if subject and call != "futex":
            yield Caption("", share(estimate, total), f"in {call} of", Code("", subject))
    for text, estimate in details.arguments:
        yield Caption("", share(estimate, total), "called as", Code("", printable(text)))
    for _, estimate, victims in details.blamed:
        for later, victim in enumerate(victims):
            doing = "and at" if later else "others wait at"
            yield Caption("", "" if later else share(estimate, total), doing, code(victim), victim)
    for_locks = details.activities.get(Activity.LOCK, 0) >= WORTH_NAMING
    for holder, part in details.holders:
        if holder.function == UNKNOWN_HOLDER and not for_locks:  # The GIL was changing hands.
            continue
        yield Caption("", "", "held by" if len(details.holders) == 1 else f"{part:.0%} held by", code(holder), holder)


def _blockings(details: Details) -> str:
    if not details.blockings:
        return ""
    longest = seconds(details.longest_blocking)
    return f"once, for {longest}" if details.blockings == 1 else f"{details.blockings:,} times, for up to {longest}"
