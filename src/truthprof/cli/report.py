import json
from pathlib import Path
from typing import Any, get_args

import click

from truthprof.cli.page import PageCommand, html_option, page_beside, write_page
from truthprof.cli.shared import load_selection, selection_options
from truthprof.model.vocabulary import Grouping
from truthprof.views.console import next_step, open_console

_ROWS_SHOWN = 20
_SAMPLES_FOR_A_SCREEN, _SAMPLES_FOR_A_PAGE = 1_500_000, 500_000


@click.command(cls=PageCommand)
@selection_options
@click.option("--by", type=click.Choice(get_args(Grouping)), help="Show a table instead.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="How many findings or rows; 0 for all.")
@click.option("--idle", is_flag=True, help="Do not fold idle threads.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings and the table as JSON.")
@html_option
def report(
    file: Path, by: Grouping | None, limit: int | None, idle: bool, as_json: bool, html: str | None, **selection: Any
) -> None:
    """Show what is most worth fixing in a recording, or in another profiler's file."""
    from truthprof.model.tally import Tally
    from truthprof.views.findings import FINDINGS_SHOWN

    # A filter may leave so little that every sample counts.
    if not (as_json or by or any(value for name, value in selection.items() if name != "metric")):
        selection["most_samples"] = _SAMPLES_FOR_A_SCREEN if html is None else _SAMPLES_FOR_A_PAGE
    profile, metric = load_selection(file, **selection)
    if html is not None:
        from truthprof.views.html.report import render_report

        write_page(html or page_beside(file), render_report(profile, metric, fold_idle=not idle), [file])
        if not as_json:
            return
    tally = Tally(profile, metric, fold_idle=not idle and by not in ("thread", "state"))
    if as_json:
        from truthprof.views.as_json import report as make_report

        everything = Tally(profile, metric) if tally.folded else tally
        click.echo(json.dumps(make_report(everything, tally, by or "function", limit or None, FINDINGS_SHOWN)))
        return
    from truthprof.views.terminal import show_findings, show_table

    if by:
        show_table(open_console(), tally, by, _ROWS_SHOWN if limit is None else limit or None)
    else:
        show_findings(open_console(), tally, FINDINGS_SHOWN if limit is None else limit or None, next_step(file))
