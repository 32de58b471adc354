"""The report for programs. docs/reference.md describes each field; fields may be added, but never change."""

import math
from typing import Any

from truthprof.model.activity import NAMES
from truthprof.model.idleness import process_time
from truthprof.model.profile import Frame
from truthprof.model.statistics import Estimate
from truthprof.model.tally import Row, Tally
from truthprof.model.vocabulary import Grouping
from truthprof.views.details import Details
from truthprof.views.findings import Finding, find
from truthprof.views.jobs import JobGroup, job_groups
from truthprof.views.topics import topic_fields
from truthprof.views.trust import assess

_MOST_JOBS = 200


def report(
    everything: Tally, shown: Tally, grouping: Grouping, rows: int | None, findings: int | None
) -> dict[str, Any]:
    """The rows cover `everything`. The findings and the trust cover what is `shown`, as on the first screen."""
    trust, pooled = assess(shown), shown.profile.known.pooled
    return {
        "metric": everything.metric,
        "unit": everything.unit,
        "metrics": dict(everything.profile.units),
        "total": everything.total,
        **_bounds(everything.whole_estimate()),
        "elapsed": known(everything.profile.elapsed),
        "process_time": (float(process_time(shown.profile).sum()) or None) if pooled else None,
        "idle": shown.folded,
        "peak_resident": everything.profile.peak_resident(),
        "trust": {
            "samples": trust.samples,
            "unread": trust.unread,
            "late": trust.late,
            "missed": trust.missed,
            "too_few": trust.too_few,
            "paths": shown.profile.known.paths,
            "pooled": pooled,
            **trust.provenance._asdict(),
        },
        "findings": [_finding(finding, shown.total) for finding in find(shown, findings)],
        "routes": [
            {"route": group.name} | _jobs(group) for group in job_groups(everything.profile, "route", _MOST_JOBS)[0]
        ],
        "tests": [
            {"test": group.name} | _jobs(group) for group in job_groups(everything.profile, "test", _MOST_JOBS)[0]
        ],
        **topic_fields(shown),
        "rows": [row_fields(row) for row in everything.rows(grouping, rows)],
    }


def known(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _finding(finding: Finding, total: float) -> dict[str, Any]:
    def spot(frame: Frame, estimate: Estimate) -> dict[str, Any]:
        return _frame(frame) | {"value": estimate.value, **_bounds(estimate), "share": estimate.value / total}

    inside = [spot(*inner) for inner in finding.inside]
    return spot(finding.frame, finding.estimate) | {"inside": inside, "states": None} | _details(finding.details)


def _details(details: Details | None) -> dict[str, Any]:
    def amounts(name: str, parts: list[tuple[str, Estimate]]) -> list[dict[str, Any]]:
        return [{name: text, "value": estimate.value, **_bounds(estimate)} for text, estimate in parts]

    if details is None:
        return {}
    return {
        "states": {state.name.lower(): share for state, share in details.states.items()},
        "activities": {NAMES[activity]: share for activity, share in details.activities.items()},
        "native": details.native,
        "syscalls": amounts("syscall", details.calls),
        "args": amounts("args", details.arguments),
        "blame": [
            {"kind": kind, "value": estimate.value, **_bounds(estimate), "victims": list(map(_frame, victims))}
            for kind, estimate, victims in details.blamed
        ],
        "holders": [_frame(frame) | {"share": share} for frame, share in details.holders],
        "loop_block": {"count": details.blockings, "longest": details.longest_blocking} if details.blockings else None,
    }


def _jobs(group: JobGroup) -> dict[str, Any]:
    slowest = {"count": group.slowest, "total": group.slowest_total, "unseen": group.unseen}
    findings = [_finding(finding, group.whole) for finding in group.findings]
    figures = {"count": group.number, "total": group.total, "p50": group.p50, "p99": group.p99}
    return figures | {"slowest": slowest | {"findings": findings}}


def _bounds(estimate: Estimate) -> dict[str, float | None]:
    return {"low": known(estimate.low), "high": known(estimate.high)}


def _frame(frame: Frame) -> dict[str, Any]:
    fields = frame._asdict()
    del fields["first_line"]
    return fields


def row_fields(row: Row) -> dict[str, Any]:
    fields = {"function": row.function, "file": row.file, "line": row.line, "self": row.self}
    fields |= {"inclusive": row.inclusive.value, **_bounds(row.inclusive)}
    if row.stack:
        fields["stack"] = [{"function": f.function, "file": f.file, "line": f.line} for f in row.stack]
    if row.thread:
        fields |= {"pid": row.thread.pid, "tid": row.thread.tid}
    if row.label:
        fields |= {"key": row.label[0], "value": row.label[1]}
    return fields
