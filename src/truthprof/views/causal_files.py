"""A causal profile as JSON, and in Coz's format."""

from collections.abc import Iterator
from typing import Any

from truthprof.experiments.causal.results import Prediction, Results
from truthprof.experiments.causal.stage import Point
from truthprof.model.speedups import Curve
from truthprof.model.text import printable
from truthprof.views.as_json import known

#: Coz's viewers only take the ratio of an experiment's duration and count.
_UNITS = 1000


def as_fields(results: Results) -> dict[str, Any]:
    def point_fields(point: Point) -> dict[str, Any]:
        return {"name": point.name, "kind": point.kind, "seconds": results.usual.get(point)}

    def target_fields(prediction: Prediction) -> dict[str, Any]:
        place, curve = prediction.place, prediction.curves.get(results.point) if results.point else None
        others = {point: other for point, other in prediction.curves.items() if point != results.point}
        return {
            "function": place.function,
            "file": place.file,
            "line": place.line,
            "end_line": place.end_line,
            "share": prediction.share,
            "curve": _curve_fields(curve) if curve else [],
            "knee": curve and curve.knee,
            "other_points": [point_fields(point) | {"curve": _curve_fields(c)} for point, c in others.items()],
            **{name: getattr(prediction, name) for name in ("rounds", "brief", "extrapolated", "unsteady")},
        }

    return {
        "targets": list(map(target_fields, results.predictions)),
        "progress": results.point and point_fields(results.point),
        **{name: getattr(results, name) for name in ("experiments", "seconds", "settled", "notes")},
    }


def _curve_fields(curve: Curve) -> list[dict[str, float | None]]:
    return [
        {"speedup": speedup, "gain": gain.value, "low": known(gain.low), "high": known(gain.high)}
        for speedup, gain in zip(curve.speedups, curve.gains, strict=True)
    ]


def coz_lines(results: Results) -> Iterator[str]:
    """One experiment for each point of each curve. A latency is given as a period, which yields the same gain."""
    yield "startup\ttime=0\n"
    for prediction in results.predictions:
        where = f"{_word(prediction.place.file)}:{prediction.place.line}"
        for point, curve in prediction.curves.items():
            for speedup, gain in zip(curve.speedups, curve.gains, strict=True):
                duration = max(round(1e9 * _UNITS * results.usual[point] * (1 - gain.value)), 1)
                yield f"experiment\tselected={where}\tspeedup={speedup:.2f}\tduration={duration}\tselected-samples=0\n"
                yield f"throughput-point\tname={_word(point.name)}\tdelta={_UNITS}\n"
    yield f"runtime\ttime={round(1e9 * results.seconds)}\n"


def _word(text: str) -> str:
    return printable(text).replace("\t", " ").replace("=", "_")
