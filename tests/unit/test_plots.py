import math
from xml.etree.ElementTree import fromstring

from hypothesis import given
from hypothesis import strategies as st

from truthprof.views.html.plots import Axis, Point, Series, line_plot

VALUES = st.sampled_from([0, math.nan, math.inf]) | st.floats(1e-12, 1e15) | st.floats(-1e15, -1e-12)


@given(st.lists(st.builds(Point, VALUES, VALUES, VALUES, VALUES), max_size=6), st.booleans(), st.booleans())
def test_any_points_lie_inside_the_plot(points, log_x, log_y):
    series = [Series("", points, style) for style in ("line", "points", "guide")]
    svg = fromstring(line_plot("", series, Axis("x", logarithmic=log_x), Axis("y", logarithmic=log_y)))
    _, _, width, height = map(float, svg.get("viewBox").split())
    assert all(0 < float(dot.get("cx")) < width and 0 < float(dot.get("cy")) < height for dot in svg.iter("circle"))
    assert len(list(svg.iter("text"))) < 30


def test_a_power_law_is_straight_on_logarithmic_axes_and_names_stay_text():
    name, axis = '</svg><script>"&', Axis("n", logarithmic=True)
    svg = fromstring(line_plot(name, [Series(name, [Point(n, n * n) for n in (1, 10, 100)])], axis, axis))
    low, middle, high = (float(dot.get("cy")) for dot in svg.iter("circle"))
    assert low - middle == middle - high > 0
    assert name in [text.text for text in svg.iter("text")]
