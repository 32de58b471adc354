from typing import Any

import click

from truthprof.cli.shared import PID, capture_options, require_linux
from truthprof.record.options import Options
from truthprof.views.console import open_console


@click.command()
@click.argument("pid", type=PID)
@click.option("--locals", "with_locals", is_flag=True, help="Show each frame's local variables.")
@click.option(
    "-n",
    "count",
    type=click.IntRange(1, 10_000),
    default=1,
    metavar="N",
    help="Pause at N random instants, and estimate what removing each recurring line would save.",
)
@capture_options
def dump(pid: int, with_locals: bool, count: int, **options: Any) -> None:
    """Show the stack of every thread of a running process, innermost frame first."""
    require_linux()
    from truthprof.record.snapshot import take_pauses

    pauses = take_pauses(pid, count, with_locals, Options(**options))
    from truthprof.views.dump import show_pauses

    show_pauses(open_console(), pauses)
