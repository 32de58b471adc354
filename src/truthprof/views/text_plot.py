"""A plot for the terminal, with both axes logarithmic."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

_ROWS, _MOST_COLUMNS, _LEAST_COLUMNS, _MARGIN = 10, 56, 20, 13
_CURVE, _GUIDE = "·", "-"


def log_plot(
    title: str, xs: Sequence[int], curves: Mapping[str, Sequence[float]], wording: Callable[[float], str], width: int
) -> list[str]:
    """Each curve's points are marked with the first character of its name. A guide shows linear growth."""
    columns = max(min(width - _MARGIN - 2, _MOST_COLUMNS), _LEAST_COLUMNS)
    places = np.interp(np.log(xs), np.log([xs[0], xs[-1]]), [0, columns - 1]).round().astype(int).tolist()
    shown = {name: [(at, y) for at, y in zip(places, ys, strict=True) if y > 0] for name, ys in curves.items()}
    values = [y for points in shown.values() for _, y in points]
    least, most = min(values), max(*values, 2 * min(values))
    grid = [[" "] * columns for _ in range(_ROWS)]

    def put(column: int, log_y: float, mark: str) -> None:
        row = round((_ROWS - 1) * (math.log(most) - log_y) / math.log(most / least))
        if 0 <= row < _ROWS:
            grid[row][column] = mark

    def connect(points: list[tuple[int, float]], mark: str, stride: int) -> None:
        across, up = zip(*points, strict=True)
        for column in range(across[0], across[-1] + 1, stride):
            put(column, float(np.interp(column, across, np.log(up))), mark)

    connect([(0, least), (columns - 1, least * xs[-1] / xs[0])], _GUIDE, 2)
    for points in filter(None, shown.values()):
        connect(points, _CURVE, 1)
    for name, points in reversed(shown.items()):
        for column, y in points:
            put(column, math.log(y), name[0])
    edges = {0: wording(most), _ROWS - 1: wording(least)}
    ticks = ""
    for column, x in zip(places, xs, strict=True):
        if (start := max(column - len(f"{x:,}") // 2, 0)) >= len(ticks) + bool(ticks):
            ticks = f"{ticks:{start}}{x:,}"
    return [
        f"{title}, against n",
        *(f"{edges.get(row, ''):>{_MARGIN}} |{''.join(marks)}".rstrip() for row, marks in enumerate(grid)),
        " " * (_MARGIN + 2) + ticks,
        *(" " * (_MARGIN + 2) + entry for entry in [*curves, f"{_GUIDE} the slope of linear growth"]),
    ]
