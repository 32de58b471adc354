"""The page of a causal profile."""

from markupsafe import Markup

from truthprof.experiments.causal import stage
from truthprof.experiments.causal.results import Prediction, Results
from truthprof.views import causal
from truthprof.views.html.page import render
from truthprof.views.html.plots import Axis, Point, Series, line_plot


def render_results(results: Results) -> str:
    sections = [
        (point and causal.unit_of(results, point), causal.rows(results, point), _plots(results, point))
        for point in causal.points_of(results)
    ]
    facts, notes, headings = causal.facts(results), results.notes, causal.HEADINGS
    return render("causal.html", title=results.title, sections=sections, facts=facts, notes=notes, headings=headings)


def _plots(results: Results, point: stage.Point | None) -> list[Markup]:
    """One for each row. They have the same axes, so that they can be compared at a glance."""
    if point is None:
        return [Markup()] * len(results.predictions)
    gains = [gain.value for p in results.predictions if point in p.curves for gain in p.curves[point].gains]
    percent = "{:z.0%}".format
    x, y = Axis("speed-up of this code", percent), Axis("gain", percent, covers=[0.1, *gains])

    def plot(prediction: Prediction) -> Markup:
        if not (curve := prediction.curves.get(point)):
            return Markup()
        points = [Point(speedup, *gain) for speedup, gain in zip(curve.speedups, curve.gains, strict=True)]
        top = min(max([0.1, *gains]), prediction.share)
        promise = [Point(0, 0), Point(top / prediction.share if prediction.share else 1, top)]
        series = [Series("predicted, with its 95% interval", points), Series("by its share of time", promise, "guide")]
        return line_plot(f"The gain from speeding up {prediction.place.function}", series, x, y)

    return list(map(plot, results.predictions))
