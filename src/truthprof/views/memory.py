"""What a report says of the heap: who holds it, what leaks, what is churned, and who made the garbage."""

from typing import Any, NamedTuple

from truthprof.model.retention import SHORT_LIFE, leaking, short_lived
from truthprof.model.stacks import look_up
from truthprof.model.statistics import Estimate
from truthprof.model.tally import Tally
from truthprof.model.transforms import leave_out
from truthprof.model.vocabulary import ALLOC, GC_BLAME, LIVE, PEAK, RESIDENT, Unit
from truthprof.views.captions import Caption, Section, code
from truthprof.views.findings import Finder, Finding, find
from truthprof.views.wording import amount, estimated, seconds

_LINES = 3
#: Churn is worth naming from so many bytes a second, and collection from this share of the run.
_MUCH_CHURN, _MUCH_COLLECTING = 20e6, 0.02
_OF_A_HEAP = (ALLOC, LIVE, PEAK, RESIDENT, GC_BLAME)
#: By metric: its field in the JSON, its heading, what its total is, and what each line did.
_POOLED = {
    LIVE: ("holders", "Heap", "held on average, by all processes together", "held"),
    ALLOC: ("allocators", "Allocation", "in the whole period", "allocated"),
    GC_BLAME: ("garbage", "Who made the garbage", "of the collector's time", "to scan"),
}


class _Memory(NamedTuple):
    totals: dict[str, Estimate]
    holders: list[Finding]
    leaks: list[Finding]
    churn: list[Finding]
    garbage: list[Finding]


def sections(tally: Tally) -> list[Section]:
    if tally.metric == "wall" and tally.whole.known.pooled:
        return _pooled_sections(tally)
    if tally.metric != "wall" or not _has_heap(tally):
        return []
    memory, elapsed = _examine(tally), tally.whole.elapsed
    totals = memory.totals
    figures = [f"{estimated(totals[RESIDENT], 'bytes')} resident"]
    if totals[PEAK].low > 1.1 * totals[RESIDENT].high:
        figures.append(f"{estimated(totals[PEAK], 'bytes')} counting pages never touched")
    if growth := tally.whole.heap.growth:
        figures.append(f"the kernel saw {amount(growth, 'bytes')} of growth in the whole run")
    found = [Section("Heap at its peak", " · ".join(figures), "", _captions(memory.holders, "held", "bytes"))]
    if memory.leaks:
        lines = _captions(memory.leaks, "kept", "bytes")
        found.append(Section("Likely leaks", "they grew throughout, and were still held at the end", "", lines))
    if memory.churn:
        about = f"freed within {seconds(SHORT_LIFE)}, of {estimated(totals[ALLOC], 'bytes')} allocated"
        found.append(Section("Churn", about, "", _captions(memory.churn, "churned", "bytes")))
    if totals[GC_BLAME].value > _MUCH_COLLECTING * elapsed:
        about = f"the collector spent {seconds(totals[GC_BLAME].value)} on these lines' objects and others"
        found.append(Section("Who made the garbage", about, "", _captions(memory.garbage, "to scan", "seconds")))
    return found


def as_json(tally: Tally) -> dict[str, Any]:
    if tally.whole.known.pooled:
        return _pooled_json(tally)
    if not _has_heap(tally):
        return {}
    totals, *groups = memory = _examine(tally)
    lines = {name: _fields(findings) for name, findings in zip(memory._fields[1:], groups, strict=True)}
    sums = {name: estimate._asdict() for name, estimate in totals.items()}
    return {"heap": {**sums, "kernel_growth": tally.whole.heap.growth, **lines}}


def _has_heap(tally: Tally) -> bool:
    """An export may have kept only one of its metrics."""
    return all(name in tally.whole.units for name in _OF_A_HEAP)


def _examine(tally: Tally) -> _Memory:
    profile = tally.whole
    finder, whole = Finder(profile), Tally(profile, ALLOC)
    tallies = {name: whole.of(name) for name in _OF_A_HEAP}
    leaks = leaking(profile, look_up(finder.charged_lines(), profile.samples.stack))
    churn = finder.findings(Tally(leave_out(profile, ~short_lived(profile)), ALLOC), _LINES)
    return _Memory(
        {name: each.whole_estimate() for name, each in tallies.items()},
        finder.findings(tallies[RESIDENT], _LINES),
        finder.findings(Tally(leave_out(profile, ~leaks), LIVE), _LINES),
        [finding for finding in churn if finding.estimate.low > _MUCH_CHURN * profile.elapsed],
        finder.findings(tallies[GC_BLAME], _LINES),
    )


def _examine_pooled(tally: Tally) -> dict[str, tuple[Estimate, list[Finding]]]:
    """Peaks, leaks and churn rest on the lives of single blocks, which are not kept."""
    tallies = [Tally(tally.whole, name) for name in _POOLED if tally.whole.has(name)]
    return {each.metric: (each.whole_estimate(), find(each, _LINES)) for each in tallies}


def _pooled_sections(tally: Tally) -> list[Section]:
    return [
        Section(title, f"{estimated(total, unit)} {about}", "", _captions(findings, doing, unit))
        for name, (total, findings) in _examine_pooled(tally).items()
        for unit, (_, title, about, doing) in [(tally.whole.units[name], _POOLED[name])]
        if findings and (name != GC_BLAME or total.value > _MUCH_COLLECTING * tally.total)
    ]


def _pooled_json(tally: Tally) -> dict[str, Any]:
    if not (found := _examine_pooled(tally)):
        return {}
    heap: dict[str, Any] = dict.fromkeys(
        [*_POOLED, PEAK, RESIDENT, "kernel_growth", "allocators", *_Memory._fields[1:]]
    )
    for name, (total, findings) in found.items():
        heap |= {name: total._asdict(), _POOLED[name][0]: _fields(findings)}
    return {"heap": heap}


def _fields(findings: list[Finding]) -> list[dict[str, Any]]:
    return [{**finding.frame._asdict(), **finding.estimate._asdict()} for finding in findings]


def _captions(findings: list[Finding], doing: str, unit: Unit) -> list[Caption]:
    return [Caption("•", estimated(estimate, unit), doing, code(frame), frame) for frame, estimate, _, _ in findings]
