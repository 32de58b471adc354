import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from truthprof.cli.page import PageCommand, html_option, most_samples, page_beside, write_page
from truthprof.cli.shared import FILE, is_filtered, load_filtered, load_selection, selection_options
from truthprof.errors import TruthprofError
from truthprof.model.vocabulary import Grouping
from truthprof.views.console import next_step, open_console

if TYPE_CHECKING:
    from truthprof.model.profile import Profile

_ROWS_SHOWN = 20
_FILTERS_OF_TIME_ALONE = {
    "focus": "--focus",
    "ignore": "--ignore",
    "hide": "--hide",
    "thread": "--thread",
    "label": "--label",
    "since": "--from",
    "until": "--to",
}


@click.command(cls=PageCommand)
@selection_options
@click.argument("other", type=FILE, required=False, metavar="[COUNTS]")
@click.option("--by", type=click.Choice(get_args(Grouping)), help="Show a table instead.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="How many findings or rows; 0 for all.")
@click.option("--idle", is_flag=True, help="Do not fold idle threads.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings and the table as JSON.")
@html_option
def report(
    file: Path,
    other: Path | None,
    by: Grouping | None,
    limit: int | None,
    idle: bool,
    as_json: bool,
    html: str | None,
    **selection: Any,
) -> None:
    """Show what is most worth fixing in a recording, or in another profiler's file.

    Given a timed recording and one from `run --calls`, in either order, it adds the cost of each call.
    """
    from truthprof.model.counts import is_counted
    from truthprof.model.tally import Tally
    from truthprof.views.findings import FINDINGS_SHOWN

    # A filter may leave so little that every sample counts.
    if not (as_json or by or is_filtered(selection)):
        selection["most_samples"] = most_samples(html)
    files = [file, other] if other else [file]
    if other:
        profile, metric = _load_joined(files, **selection)
    else:
        profile, metric = load_selection(file, shows_traces=True, **selection)
    if html is not None:
        from truthprof.views.html.report import render_report

        write_page(html or page_beside(file), render_report(profile, metric, fold_idle=not idle), files)
        if not as_json:
            return
    tally = Tally(profile, metric, fold_idle=not idle and by not in ("thread", "state"))
    if as_json:
        from truthprof.views.as_json import report as make_report
        from truthprof.views.calls import with_counts

        everything = Tally(profile, metric) if tally.folded else tally
        fields = make_report(everything, tally, by or "function", limit or None, FINDINGS_SHOWN)
        click.echo(json.dumps(with_counts(fields, everything) if (by or "function") == "function" else fields))
        return
    from truthprof.views.screen import show_costs, show_first_screen
    from truthprof.views.terminal import show_table

    rows = _ROWS_SHOWN if limit is None else limit or None
    if by == "function" and is_counted(profile) and profile.units[metric] != "count":
        show_costs(open_console(), tally, rows)
    elif by:
        show_table(open_console(), tally, by, rows)
    else:
        show_first_screen(open_console(), tally, limit, None if other else next_step(file))


def _load_joined(files: list[Path], metric: str | None, **filters: Any) -> "tuple[Profile, str]":
    from truthprof.model.counts import costs, is_counted, join
    from truthprof.model.tally import Tally

    # Counts know nothing of stacks, threads, labels or times, so they would be of more calls than the time is.
    for name, flag in _FILTERS_OF_TIME_ALONE.items():
        if filters[name] not in (None, ()):
            raise TruthprofError(f"{flag} cannot select among counts, so the cost per call would be wrong")
    timed, counted = sorted((load_filtered(file, counts_only=True, **filters) for file in files), key=is_counted)
    if timed.known.pooled or counted.known.pooled:
        raise TruthprofError("a pooled profile is not of the run whose calls were counted, so it has no cost per call")
    if is_counted(timed) or not is_counted(counted):
        raise TruthprofError(
            f"{'both' if is_counted(timed) else 'neither'} of these came from `run --calls`; the cost per call needs"
            " one that did and one that did not. To compare two runs, use `truthprof diff`"
        )
    profile = join(timed, counted)
    if not costs(Tally(profile, profile.default_metric)):
        raise TruthprofError(f"{files[0]} and {files[1]} have no function in common")
    return profile, metric or profile.default_metric
