"""CSV, with one row for each function."""

import csv
import io
import math
from collections.abc import Iterator

from truthprof.model.profile import Profile
from truthprof.model.tally import Tally
from truthprof.model.text import printable


def write(profile: Profile, metric: str) -> Iterator[bytes]:
    out = io.StringIO()
    table = csv.writer(out)
    table.writerow(["function", "file", "line", "self", "inclusive", "low", "high", "unit", "metric"])
    for row in Tally(profile, metric).rows("function"):
        amounts = [
            "" if math.isnan(value) else f"{value:.9f}".rstrip("0").rstrip(".") for value in (row.self, *row.inclusive)
        ]
        table.writerow([_text(row.function), _text(row.file), row.line, *amounts, profile.units[metric], _text(metric)])
    yield out.getvalue().encode()


def _text(text: str) -> str:
    """A spreadsheet would take some names for formulas."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + printable(text)
