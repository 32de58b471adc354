"""The audit for programs. docs/reference.md describes each field; fields may be added, but never change."""

import os
import platform
from collections.abc import Sequence
from typing import Any

from truthprof.experiments.audit.heap import HeapAudit
from truthprof.experiments.audit.known import Audit, Result
from truthprof.experiments.audit.own_program import ProgramAudit, Targeted
from truthprof.experiments.audit.scoring import FIGURES
from truthprof.model.statistics import Estimate
from truthprof.views.as_json import known
from truthprof.views.verdicts import failure_of, program_verdict, verdict


def report(audits: Sequence[Audit]) -> dict[str, Any]:
    return _with_machine(
        [
            _profiler(audit)
            | {
                "verdict": " ".join(verdict(audit)),
                "trusted_for": audit.topics("passed"),
                "not_applicable": audit.topics("not applicable"),
                "failure": failure_of(audit.results) or None,
                "seconds": audit.seconds,
                "cases": [_case(result) for result in audit.results],
            }
            for audit in audits
        ]
    )


def program_report(audits: Sequence[ProgramAudit]) -> dict[str, Any]:
    return _with_machine(
        [
            _profiler(audit)
            | {
                "verdict": program_verdict(audit),
                "failure": audit.failure or None,
                "targeted": [_targeted(result) for result in audit.targeted],
                "uniform": audit.uniform
                and audit.uniform._asdict()
                | {"moved": audit.uniform.moved.value, "interval": _interval(audit.uniform.moved)},
            }
            for audit in audits
        ]
    )


def heap_report(audit: HeapAudit) -> dict[str, Any]:
    return _with_machine([{"name": "truthprof", "trusted": audit.trusted, "heap": [r._asdict() for r in audit.rows]}])


def _with_machine(profilers: list[dict[str, Any]]) -> dict[str, Any]:
    machine = {"architecture": platform.machine(), "cpus": os.cpu_count(), "kernel": platform.release()}
    return {"profilers": profilers, "machine": machine}


def _profiler(audit: Audit | ProgramAudit) -> dict[str, Any]:
    profiler = audit.profiler
    facts = {"name": profiler.name, "version": profiler.version or None, "python": profiler.python}
    return facts | {"command": profiler.template, "trusted": audit.trusted, "biases": list(audit.biases)}


def _case(result: Result) -> dict[str, Any]:
    figures = result.score.figures if result.score else {}
    return {
        "name": result.case.name,
        "status": result.status,
        "biases": result.score.biases if result.score else [],
        "runs": len(result.rounds),
        **{name: figures[name].value if name in figures else None for name in FIGURES},
        "intervals": {name: _interval(figure) for name, figure in figures.items()},
        "resolution": result.score and known(result.score.resolution),
        "failures": list(map(str, result.failures)),
    }


def _targeted(result: Targeted) -> dict[str, Any]:
    site = result.target.site
    return {
        "function": result.target.function,
        "file": site.file,
        "line": site.line,
        "kind": "function" if site.is_function else "line",
        "slope": result.slope and result.slope.value,
        "interval": result.slope and _interval(result.slope),
        "elsewhere": [{"function": name, "slope": slope} for name, slope in result.elsewhere],
        "runs": [
            {
                "asked": step.asked,
                "achieved": known(step.account.achieved),
                **step.account._asdict(),
                "reported": step.reported,
            }
            for step in result.steps
        ],
    }


def _interval(estimate: Estimate) -> list[float] | None:
    return None if known(estimate.low) is None else [estimate.low, estimate.high]
