import json
from typing import TYPE_CHECKING, Any

import click

from truthprof.cli.shared import FINDINGS_SHOWN, load_selection, next_step, open_console, selection_options

if TYPE_CHECKING:
    from truthprof.model.tally import Grouping

_ROWS_SHOWN = 20


@click.command()
@selection_options
@click.option("--by", type=click.Choice(["function", "line", "stack", "thread"]), help="Show a table instead.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="How many findings or rows; 0 for all.")
@click.option("--idle", is_flag=True, help="Do not fold idle threads.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings and the table as JSON.")
def report(by: "Grouping | None", limit: int | None, idle: bool, as_json: bool, **selection: Any) -> None:
    """Show what is most worth fixing in a recording, or in another profiler's file."""
    from truthprof.model.tally import Tally

    profile, metric = load_selection(**selection)
    tally = Tally(profile, metric, fold_idle=not idle and by != "thread")
    if as_json:
        from truthprof.views.as_json import report as make_report

        everything = Tally(profile, metric) if tally.folded else tally
        click.echo(json.dumps(make_report(everything, tally, by or "function", limit or None, FINDINGS_SHOWN)))
        return
    from truthprof.views.terminal import show_findings, show_table

    if by:
        show_table(open_console(), tally, by, _ROWS_SHOWN if limit is None else limit or None)
    else:
        hint = next_step(selection["file"])
        show_findings(open_console(), tally, FINDINGS_SHOWN if limit is None else limit or None, hint)
