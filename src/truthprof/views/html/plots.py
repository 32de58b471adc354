"""Line plots with intervals, as SVG to put in a page. They take their colours from the page's style."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from markupsafe import Markup

from truthprof.model.text import printable

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM, _HEIGHT = 460, 72, 440, 12, 232, 276
_LEGEND_ROW, _COLOURS, _MOST_TICKS = 18, 6, 7


class Point(NamedTuple):
    x: float
    y: float
    low: float = math.nan
    high: float = math.nan


class Series(NamedTuple):
    #: For the legend, which leaves out a series without one.
    name: str
    points: Sequence[Point]
    #: "points" have a bar for their interval and the others a band. A "guide" is dashed, and has no colour.
    style: Literal["line", "points", "guide"] = "line"
    #: Series with the same number have the same colour. By default each has its own.
    colour: int | None = None


class Axis(NamedTuple):
    label: str
    wording: Callable[[float], str] = "{:,g}".format
    logarithmic: bool = False
    #: Values that it reaches whatever the data, such as 0, or the extremes of other plots that it is to match.
    covers: Sequence[float] = ()


def line_plot(title: str, series: Sequence[Series], x: Axis, y: Axis) -> Markup:
    """`title` is for screen readers. A point that the axes cannot show, as 0 on a logarithmic one, is left out."""
    across = _Scale(x, (point.x for one in series for point in one.points), _LEFT, _RIGHT)
    up = _Scale(y, (value for one in series for point in one.points for value in point[1:]), _BOTTOM, _TOP)
    height = _HEIGHT + _LEGEND_ROW * sum(bool(one.name) for one in series)
    svg = Element("svg", {"class": "plot", "role": "img", "aria-label": printable(title)})
    svg.set("viewBox", f"0 0 {_WIDTH} {height}")
    _draw_axes(svg, across, up)
    row = _HEIGHT + _LEGEND_ROW // 2
    for number, one in enumerate(series):
        colour = (number if one.colour is None else one.colour) % _COLOURS
        group = _add(svg, "g", f"series {one.style} colour-{colour}")
        _draw_series(group, one, across, up)
        if one.name:
            _add(group, "path", "stroke", d=f"M{_LEFT},{row - 4}h16")
            _add(group, "text", "", one.name, x=_LEFT + 22, y=row)
            row += _LEGEND_ROW
    return Markup(tostring(svg, encoding="unicode"))


class _Scale:
    def __init__(self, axis: Axis, values: Iterable[float], start: float, end: float) -> None:
        self.axis, self._start, self._end = axis, start, end
        shown = [value for value in [*values, *axis.covers] if self.shows(value)] or [1]
        self.ticks = (_powers if axis.logarithmic else _round_numbers)(min(shown), max(shown))

    def shows(self, value: float) -> bool:
        return math.isfinite(value) and (value > 0 or not self.axis.logarithmic)

    def __call__(self, value: float) -> float:
        """Values beyond the axis come to lie at its ends."""
        ends = self.ticks[0], self.ticks[-1]
        low, high, at = map(math.log if self.axis.logarithmic else float, (*ends, min(max(value, ends[0]), ends[1])))
        return round(self._start + (self._end - self._start) * (at - low) / (high - low), 1)


def _round_numbers(low: float, high: float) -> list[float]:
    span = max(high - low, abs(high) * 1e-6) if high > low else abs(high) or 1
    power = 10.0 ** math.floor(math.log10(span / _MOST_TICKS))
    step = next(size * power for size in (1, 2, 2.5, 5, 10, 20) if span / (size * power) <= _MOST_TICKS - 2)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [number * step for number in range(first, max(last, first + 1) + 1)]


def _powers(low: float, high: float) -> list[float]:
    first = math.floor(math.log10(low))
    last = max(math.ceil(math.log10(high)), first + 1)
    stride = math.ceil((last - first) / _MOST_TICKS)
    return [10.0**power for power in range(first, last + stride, stride)]


def _draw_axes(svg: Element, across: _Scale, up: _Scale) -> None:
    for tick in across.ticks:
        _add(svg, "path", "grid", d=f"M{across(tick)},{_TOP}V{_BOTTOM}")
        _add(svg, "text", "middle", across.axis.wording(tick), x=across(tick), y=_BOTTOM + 16)
    for tick in up.ticks:
        _add(svg, "path", "grid" if tick else "zero", d=f"M{_LEFT},{up(tick)}H{_RIGHT}")
        _add(svg, "text", "end", up.axis.wording(tick), x=_LEFT - 6, y=up(tick) + 4)
    _add(svg, "text", "middle", across.axis.label, x=(_LEFT + _RIGHT) / 2, y=_BOTTOM + 34)
    _add(svg, "text", "middle", up.axis.label, transform=f"translate(12,{(_TOP + _BOTTOM) / 2}) rotate(-90)")


def _draw_series(group: Element, series: Series, across: _Scale, up: _Scale) -> None:
    points = sorted(point for point in series.points if across.shows(point.x) and up.shows(point.y))
    bounded = [point for point in points if not math.isnan(point.low) and not math.isnan(point.high)]
    if series.style == "points":
        for point in bounded:
            _add(group, "path", "stroke", d=f"M{across(point.x)},{up(point.low)}V{up(point.high)}")
    else:
        outline = [(point.x, point.high) for point in bounded] + [(point.x, point.low) for point in bounded[::-1]]
        _add(group, "polygon", "band", points=" ".join(f"{across(x)},{up(y)}" for x, y in outline))
        _add(group, "polyline", "stroke", points=" ".join(f"{across(point.x)},{up(point.y)}" for point in points))
    for point in points if series.style != "guide" else []:
        dot = _add(group, "circle", "", cx=across(point.x), cy=up(point.y), r=3)
        interval = f" ({up.axis.wording(point.low)} to {up.axis.wording(point.high)})" if point in bounded else ""
        _add(dot, "title", "", f"{across.axis.wording(point.x)}: {up.axis.wording(point.y)}{interval}")


def _add(parent: Element, tag: str, kind: str, text: str = "", **attributes: object) -> Element:
    element = SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})
    if kind:
        element.set("class", kind)
    element.text = printable(text)
    return element
