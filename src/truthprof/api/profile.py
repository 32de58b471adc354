"""A profile as users handle it."""

import html
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truthprof.formats import loading
from truthprof.model import profile as model
from truthprof.model import transforms
from truthprof.model.tally import Row, Tally
from truthprof.model.text import compiled
from truthprof.model.vocabulary import Grouping, Unit
from truthprof.views import as_json
from truthprof.views.findings import FINDINGS_SHOWN, Finding, find
from truthprof.views.trust import Trust, assess

if TYPE_CHECKING:
    import pandas

Pattern = str | re.Pattern[str]


def load(path: str | os.PathLike[str], *, salvage: bool = False) -> "Profile":
    """Open a recording, or another profiler's file."""
    return Profile(loading.load(Path(path), salvage))


class Profile:
    """It never changes: each filter gives a new one. `metric` defaults to the first of `metrics`."""

    def __init__(self, data: model.Profile) -> None:
        self._data = data

    @property
    def title(self) -> str:
        return self._data.title

    @property
    def elapsed(self) -> float | None:
        """Seconds covered, if known."""
        return as_json.known(self._data.elapsed)

    @property
    def metrics(self) -> Mapping[str, Unit]:
        """Each metric's unit."""
        return dict(self._data.units)

    def focus(self, pattern: Pattern) -> "Profile":
        """Only the stacks that have a frame whose function, file or `file:line` matches."""
        return Profile(transforms.focus(self._data, compiled(pattern)))

    def ignore(self, pattern: Pattern) -> "Profile":
        """Without the stacks that have a matching frame."""
        return Profile(transforms.ignore(self._data, compiled(pattern)))

    def hide(self, pattern: Pattern) -> "Profile":
        """With matching frames charged to their callers."""
        return Profile(transforms.hide(self._data, compiled(pattern)))

    def thread(self, pattern: Pattern | int) -> "Profile":
        """Only the threads with this thread id or process id, or a matching name."""
        return Profile(
            transforms.select_threads(self._data, compiled(str(pattern) if isinstance(pattern, int) else pattern))
        )

    def between(self, since: float = 0, until: float = math.inf) -> "Profile":
        """Only this part of the run, in seconds from its start."""
        return Profile(transforms.clip_time(self._data, since, until))

    def label(self, /, **labels: object) -> "Profile":
        """Only the samples that have all of these labels."""
        return Profile(transforms.select_labels(self._data, {key: str(value) for key, value in labels.items()}))

    def total(self, metric: str | None = None) -> float:
        return self._data.total(metric or self._data.default_metric)

    def table(self, by: Grouping = "function", metric: str | None = None, limit: int | None = None) -> list[Row]:
        """Ordered by their own amount. Idle threads are included."""
        return self._tally(metric).rows(by, limit)

    def findings(self, metric: str | None = None, limit: int | None = FINDINGS_SHOWN) -> list[Finding]:
        """The lines that are most worth fixing, as on the first screen."""
        return find(self._tally(metric, fold_idle=True), limit)

    def trust(self, metric: str | None = None) -> Trust:
        return assess(self._tally(metric, fold_idle=True))

    def to_pandas(self, by: Grouping = "function", metric: str | None = None) -> "pandas.DataFrame":
        """The table, with the columns of `report --json`. pandas must be installed."""
        import pandas

        columns = ["function", "file", "line", "self", "inclusive", "low", "high"]
        rows = [as_json.row_fields(row) for row in self.table(by, metric)]
        return pandas.DataFrame(rows, columns=None if rows else columns).astype({"low": float, "high": float})

    def to_html(self, metric: str | None = None) -> str:
        """The whole page of `report --html`."""
        from truthprof.views.html.report import render_report

        return render_report(self._data, metric or self._data.default_metric)

    def __str__(self) -> str:
        from truthprof.views.console import as_text
        from truthprof.views.terminal import show_findings

        return as_text(lambda console: show_findings(console, self._tally(None, fold_idle=True), FINDINGS_SHOWN, None))

    def __repr__(self) -> str:
        return f"<truthprof.Profile of {self.title!r}: {', '.join(self.metrics)}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        frame = (
            '<iframe title="truthprof" sandbox="allow-scripts" style="width:100%;height:48rem;border:0" srcdoc="{}">'
        )
        return {"text/plain": str(self), "text/html": frame.format(html.escape(self.to_html())) + "</iframe>"}

    def _tally(self, metric: str | None, fold_idle: bool = False) -> Tally:
        return Tally(self._data, metric or self._data.default_metric, fold_idle)
