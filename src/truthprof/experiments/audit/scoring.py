"""Turns the rounds of one calibration program into figures, and into the biases that they prove."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truthprof.experiments.audit import evidence
from truthprof.experiments.audit.cases import Bias, Case, Need
from truthprof.experiments.audit.evidence import NO_EVIDENCE, Comparison, Evidence, distance, shares
from truthprof.experiments.audit.rounds import Round
from truthprof.model.arrays import Floats
from truthprof.model.statistics import Estimate, mean_of_runs

#: What is let pass, beyond chance: error, distortion, lost time and impossible stacks.
TOLERANCE, _DISTORTION, _LOSS, _IMPOSSIBLE = 0.02, 0.05, 0.05, 0.001
_HARDLY_ANY = 0.15
FIGURES = (
    "error", "line_error", "chance", "distortion", "impossible", "lost", "repeatability",
    "slowdown", "cpu", "memory", "disk",
)  # fmt: skip


class Score(NamedTuple):
    """Figures are points of 100, but `cpu` is seconds, and `memory` and `disk` are bytes. Unknown ones are missing."""

    figures: dict[str, Estimate]
    biases: list[Bias]
    #: The smallest error, in points, that these runs would have proven.
    resolution: float
    #: How near each other bias is to being proven: 0 at the tolerance, and 1 where it lacks only a repeat.
    suspected: dict[Bias, float]


def unmet_need(case: Case, played: Round) -> Need | None:
    """For a profiler whose claims are not known: what its output shows that it does not measure."""
    silent = not played.reading.weights.any()
    unmet = {
        Need.WAITING: played.cpu_only,
        Need.THREADS: silent,
        Need.PROCESSES: silent,
        Need.LINES: not silent and not played.reading.on_lines.any(),
        Need.CALLERS: not played.has_stacks,
        Need.CAUSES: not played.has_causes,
    }
    return next((need for need in case.needs if unmet[need]), None)


def score(case: Case, rounds: Sequence[Round]) -> Score:
    regions = rounds[0].truth.regions
    by_line = [_line_comparison(played) for played in rounds] if any(r.reading.on_lines.any() for r in rounds) else []
    by_function = [Comparison(played.reading.weights, played.truth.seconds) for played in rounds]
    runs = by_line if Need.LINES in case.needs and by_line else by_function
    moves = np.array([shares(played.truth.per_call) - shares(played.bare.per_call) for played in rounds])
    checked = (case.callers or case.regions) and rounds[0].has_stacks
    impossible = (
        [float(wrong / (whole or 1)) for wrong, whole in (r.reading.impossible for r in rounds)] if checked else []
    )
    # A table of functions need not add up the seconds of threads that ran side by side.
    concurrent = {Need.THREADS, Need.PROCESSES} & set(case.needs) and rounds[0].estimated_paths
    timed = by_function if rounds[0].in_seconds and not concurrent else []
    slowdowns = [played.truth.per_call.sum() / played.bare.per_call.sum() - 1 for played in rounds]

    error = evidence.error_evidence(runs)
    on_lines = evidence.error_evidence(by_line) if by_line else NO_EVIDENCE
    loss = evidence.loss_evidence(timed) if timed else NO_EVIDENCE
    # A profiler may leave out the time that it added itself.
    loss = loss._replace(size=loss.size - max(1 - 1 / (1 + float(np.mean(slowdowns))), 0))
    torn = not rounds[0].estimated_paths and (any(impossible) or loss.size > TOLERANCE)
    moved = evidence.distortion_evidence(moves)
    towards_calls = moves.mean(axis=0)[np.isin(regions, case.calling)].sum() > moved.size / 2
    tests = [
        (error, TOLERANCE, _name_error(case, regions, runs, torn)),
        (moved, _DISTORTION, Bias.CALL_OVERHEAD if towards_calls else Bias.DISTORTION),
        # Chance cannot make a stack that never existed. It need only be seen twice.
        (
            Evidence(float(np.mean(impossible or [0])), 0 if np.count_nonzero(impossible) > 1 else np.inf),
            _IMPOSSIBLE,
            _name_impossible(case, rounds[0], max(impossible, default=0)),
        ),
    ]
    if error.proven <= TOLERANCE:  # Otherwise these would only repeat it.
        tests.append((loss, _LOSS, Bias.LOST_TIME))
        if on_lines.size > error.size + TOLERANCE:
            tests.append((on_lines, TOLERANCE, Bias.WRONG_LINES))
    proven = [bias for found, allowed, bias in tests if found.proven > allowed and len(rounds) > 1]
    suspicions = sorted((_suspicion(found, allowed), bias) for found, allowed, bias in tests if bias not in proven)

    points: dict[str, Sequence[float]] = {
        "error": [run.error for run in runs],
        "line_error": [run.error for run in by_line],
        "chance": [run.chance for run in runs if run.freedom],
        "distortion": evidence.along_the_mean(moves).tolist(),
        "impossible": impossible,
        "lost": [run.loss[0] for run in timed],
        "repeatability": _spread([run.reported for run in runs]),
        "slowdown": slowdowns,
    }
    values = {name: [100 * value for value in some] for name, some in points.items()}
    values |= {name: [getattr(played, name) for played in rounds] for name in ("cpu", "memory", "disk")}
    figures = {
        name: mean_of_runs(some, None if name in ("lost", "slowdown") else 0) for name, some in values.items() if some
    }
    return Score(
        figures,
        list(dict.fromkeys(proven)),
        100 * (TOLERANCE + error.margin),
        {bias: level for level, bias in suspicions},
    )


def _line_comparison(played: Round) -> Comparison:
    """Weight on a wrong line moves to a region of its own, in which no time was truly spent."""
    weights, astray = played.reading.weights, played.reading.astray
    moved = shares(weights) * astray[:, None]
    true = played.truth.seconds
    return Comparison(np.vstack([np.maximum(weights - moved, 0), moved.sum(axis=0)]), np.vstack([true, true[0] * 0]))


def _name_error(case: Case, regions: list[str], runs: Sequence[Comparison], torn: bool) -> Bias:
    """`torn` tells whether stacks were seen to be impossible or missing."""
    if not any(run.reported.any() for run in runs):
        return Bias.SAFEPOINT if Need.LINES in case.needs else Bias.LOST_TIME  # Those lines have no safepoint.
    gap = evidence.mean_gap(runs)[: len(regions)]
    sleeping = np.isin(regions, case.sleeping)
    truth = shares(runs[0].true[: len(regions)])
    if sleeping.any() and -gap[sleeping].sum() > (1 - _HARDLY_ANY) * truth[sleeping].sum():
        return Bias.BLIND_TO_WAITING
    as_foreseen = not case.victims or gap[np.isin(regions, case.victims)].sum() < gap[gap < 0].sum() / 2
    if case.regions or (case.lie is Bias.TORN_STACKS and not torn):
        return Bias.MISPLACED  # The case's own lie would have left other traces.
    return case.lie if as_foreseen else Bias.MISPLACED


def _name_impossible(case: Case, played: Round, share: float) -> Bias:
    if played.estimated_paths or (case.lie is Bias.CALLER_AVERAGING and share > _HARDLY_ANY):
        return Bias.CALLER_AVERAGING
    return Bias.STALE_NAMES if case.lie is Bias.STALE_NAMES else Bias.TORN_STACKS


def _suspicion(found: Evidence, allowed: float) -> float:
    if found.margin == np.inf:  # One run cannot say what chance is.
        return min(found.size / allowed - 1, 1)
    return (found.size - allowed) / max(found.margin, 1e-9)


def _spread(profiles: list[Floats]) -> list[float]:
    """Values whose mean and interval are those of the distance between two runs' profiles."""
    if len(profiles) < 3:
        return [distance(profiles[0], other) for other in profiles[1:]]
    to_others = np.array([[distance(a, b) for b in profiles if b is not a] for a in profiles]).mean(axis=1)
    # Each distance is shared by two runs, so their averages scatter half as much as independent values would.
    return list(2 * to_others - to_others.mean())
