"""The page of `truthprof scale`."""

from collections.abc import Callable, Mapping

import numpy as np
from markupsafe import Markup

from truthprof.experiments.scale.verdicts import Outcome
from truthprof.model.growth import Growth
from truthprof.views import scale
from truthprof.views.calls import finely
from truthprof.views.html.page import render
from truthprof.views.html.plots import Axis, Point, Series, line_plot

_MOST_PLOTTED, _MOST_ROWS, _STEPS = 12, 500, 24


def render_scale(outcome: Outcome) -> str:
    plots = [("The whole program", _time_plot({"time": outcome.whole}))]
    for one in outcome.functions[:_MOST_PLOTTED]:
        if one.time:
            plots.append((f"{scale.label(one.frame)}: time", _time_plot({"time": one.time, "own time": one.own})))
        if one.calls and one.calls.growing:
            plots.append((f"{scale.label(one.frame)}: calls", _plot("calls", {"calls": one.calls}, "{:,g}".format)))
    summary = scale.summary(outcome)
    return render(
        "scale.html",
        title=summary.title,
        summary=summary,
        conclusion=scale.conclusion(outcome),
        causes=scale.cause_captions(outcome),
        headings=scale.HEADINGS,
        rows=scale.table(outcome, _MOST_ROWS),
        plots=plots,
        function_of=lambda _: None,
    )


def _time_plot(curves: Mapping[str, Growth | None]) -> Markup:
    return _plot("time", {name: growth for name, growth in curves.items() if growth}, finely)


def _plot(title: str, curves: Mapping[str, Growth], wording: Callable[[float], str]) -> Markup:
    series: list[Series] = []
    for colour, (name, growth) in enumerate(curves.items()):
        points = [Point(size, *one.estimate) for size, one in zip(growth.sizes, growth.amounts, strict=True)]
        least = min((point.y for point in points if point.y > 0), default=0) / 2
        sizes = np.geomspace(growth.sizes[0], growth.sizes[-1], _STEPS).tolist()
        fitted = [Point(size, growth.at(size)) for size in sizes if growth.at(size) >= least]
        series += Series(f"{name}: {scale.power(growth)}", points, "points", colour), Series("", fitted, "guide")
    return line_plot(title, series, Axis("n", logarithmic=True), Axis(title, wording, logarithmic=True))
