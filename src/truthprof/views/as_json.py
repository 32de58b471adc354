"""The report for programs. docs/reports.md describes each field; fields may be added, but never change."""

import math
from typing import Any

from truthprof.model.profile import Frame
from truthprof.model.statistics import Estimate
from truthprof.model.tally import Grouping, Row, Tally
from truthprof.views.findings import find
from truthprof.views.trust import assess


def report(
    everything: Tally, shown: Tally, grouping: Grouping, rows: int | None, findings: int | None
) -> dict[str, Any]:
    """The rows cover `everything`. The findings and the trust cover what is `shown`, as on the first screen."""
    trust = assess(shown)

    def spot(frame: Frame, estimate: Estimate) -> dict[str, Any]:
        return _frame(frame) | {"value": estimate.value, **_bounds(estimate), "share": estimate.value / shown.total}

    return {
        "metric": everything.metric,
        "unit": everything.unit,
        "metrics": dict(everything.profile.units),
        "total": everything.total,
        "elapsed": known(everything.profile.elapsed),
        "idle": shown.folded,
        "trust": {
            "samples": trust.samples,
            "unread": trust.unread,
            "late": trust.late,
            "missed": trust.missed,
            "too_few": trust.too_few,
            "paths": shown.profile.known.paths,
            **trust.provenance._asdict(),
        },
        "findings": [
            spot(finding.frame, finding.estimate)
            | {
                "states": {state.name.lower(): share for state, share in finding.states.items()} or None,
                "inside": [spot(*inner) for inner in finding.inside],
            }
            for finding in find(shown, findings)
        ],
        "rows": [_row(row) for row in everything.rows(grouping, rows)],
    }


def known(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _bounds(estimate: Estimate) -> dict[str, float | None]:
    return {"low": known(estimate.low), "high": known(estimate.high)}


def _frame(frame: Frame) -> dict[str, Any]:
    fields = frame._asdict()
    del fields["first_line"]
    return fields


def _row(row: Row) -> dict[str, Any]:
    fields = {"function": row.function, "file": row.file, "line": row.line, "self": row.self}
    fields |= {"inclusive": row.inclusive.value, **_bounds(row.inclusive)}
    if row.stack:
        fields["stack"] = [{"function": f.function, "file": f.file, "line": f.line} for f in row.stack]
    if row.thread:
        fields |= {"pid": row.thread.pid, "tid": row.thread.tid}
    return fields
