"""What a study has found, for the views."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from truthprof.experiments.causal.stage import Point
from truthprof.experiments.causal.study import Study, Subject
from truthprof.model.speedups import Curve
from truthprof.probe.places import Place


class Prediction(NamedTuple):
    place: Place
    source: str
    share: float
    #: By point. It lacks any for which no round was completed.
    curves: Mapping[Point, Curve]
    rounds: int
    #: Whether it was too brief to time, whether 100% was extrapolated, and whether queues kept changing.
    brief: bool
    extrapolated: bool
    unsteady: bool


class Results(NamedTuple):
    title: str
    #: The one by which the predictions are ranked. None if there was no progress.
    point: Point | None
    predictions: Sequence[Prediction]
    #: The usual seconds for a unit of progress, by point.
    usual: Mapping[Point, float]
    experiments: int
    seconds: float
    settled: bool
    notes: Sequence[str]


def results_of(title: str, study: Study, has_progress: bool, seconds: float, notes: Sequence[str]) -> Results:
    baselines = [round[0].times for subject in study.subjects for round in subject.rounds]
    usual = {}
    for point in dict.fromkeys(point for times in baselines for point in times):
        seen = [times[point] for times in baselines if point in times]
        usual[point] = sum(seen) / len(seen) - study.overhead
    predictions = [_prediction(subject, list(usual), study.overhead) for subject in study.subjects]
    predictions.sort(key=lambda p: -p.curves[study.point].overall.value if study.point in p.curves else float("inf"))
    settled = bool(predictions) and not study.unsettled()
    main = study.point if has_progress else None
    return Results(title, main, predictions, usual, study.experiments, seconds, settled, notes)


def _prediction(subject: Subject, points: Sequence[Point], overhead: float) -> Prediction:
    curves = {point: curve for point in points if (curve := subject.curve(point, overhead))}
    steady = [seen.steady for round in subject.rounds for seen in round]
    return Prediction(
        subject.candidate.place,
        subject.candidate.source,
        subject.share,
        curves,
        len(subject.rounds),
        subject.is_brief,
        subject.is_extrapolated,
        steady.count(False) > len(steady) / 10,
    )
