import json
import re
import signal
import sys

import click

from truthprof.cli.page import check_page, html_option, write_page
from truthprof.cli.probed import require_probe
from truthprof.cli.program import command_for
from truthprof.cli.run import RunCommand, program_arguments
from truthprof.cli.shared import Number, require_linux
from truthprof.errors import TruthprofError
from truthprof.record.titles import title_for
from truthprof.views.console import open_console

_ROWS_SHOWN = 12
_LEAST_SIZES, _MOST_SIZES, _LARGEST_SIZE = 3, 50, 10**18


def _sizes(text: str) -> list[int]:
    words = [word.strip().replace("_", "") for word in text.split(",")]
    if bad := [word for word in words if not re.fullmatch(r"[1-9][0-9]{0,18}(e[0-9]{1,2})?", word)]:
        raise click.BadParameter(f"{bad[0]!r} is not a whole number above 0")
    sizes = sorted({int(digits) * 10 ** int(zeros or 0) for digits, _, zeros in (w.partition("e") for w in words)})
    if not _LEAST_SIZES <= len(sizes) <= _MOST_SIZES:
        raise click.BadParameter(
            f"give {_LEAST_SIZES} to {_MOST_SIZES} different sizes; two cannot tell growth from start-up"
        )
    if sizes[-1] > _LARGEST_SIZE:
        raise click.BadParameter(f"a size may be at most {_LARGEST_SIZE:.0e}")
    return sizes


@click.command(cls=RunCommand, context_settings={"allow_interspersed_args": False})
@click.option("--sizes", type=_sizes, required=True, metavar="N,N,N", help="What stands in for {n} in the command.")
@click.option("--runs", type=click.IntRange(1, 1000), metavar="N", help="Timed runs of each size.  [default: 1-12]")
@click.option(
    "--time-limit", type=Number(0.01, 86_400), default=600, show_default=True, metavar="S", help="For any one run."
)
@click.option("--limit", type=click.IntRange(0), metavar="N", help="How many functions; 0 for all.")
@click.option("--json", "as_json", is_flag=True, help="Print the fits as JSON.")
@html_option
@program_arguments
def scale(
    program: tuple[str, ...],
    is_module: bool,
    is_command: bool,
    sizes: list[int],
    runs: int | None,
    time_limit: float,
    limit: int | None,
    as_json: bool,
    html: str | None,
) -> None:
    """Find what grows faster than the input.

    For example: truthprof scale --sizes 100,1000,10000 -- python app.py {n}
    """
    require_linux()
    from truthprof.experiments.scale.runs import PLACEHOLDER, Series
    from truthprof.experiments.scale.verdicts import judge
    from truthprof.views.progress import task_progress
    from truthprof.views.scale import outcome_fields, show_outcome

    command = command_for(program, is_module, is_command)
    if not any(PLACEHOLDER in word for word in command):
        raise click.UsageError(f"the command has no {PLACEHOLDER}, so every size would run the same")
    if as_json and html == "-":
        raise click.UsageError("stdout is for the JSON; name a file for --html")
    require_probe(command)
    check_page(html)
    if signal.getsignal(signal.SIGTERM) != signal.SIG_IGN:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    series, failure = Series(command, sizes, runs, time_limit), None
    try:
        with task_progress(open_console(stderr=True)) as show:
            series.measure(show)
    except KeyboardInterrupt:
        failure = TruthprofError("interrupted", 128 + signal.SIGINT)
    except TruthprofError as error:
        failure = error
    # The largest size is the likeliest to fail, and the others may already show why.
    if len(series.measures) >= _LEAST_SIZES:
        outcome = judge(title_for(command), series.measures, list(series.notes))
        if html is not None:
            from truthprof.views.html.scale import render_scale

            write_page(html or "scale.html", render_scale(outcome), [])
        if as_json:
            click.echo(json.dumps(outcome_fields(outcome, limit or None)))
        elif html != "-":
            show_outcome(open_console(), outcome, _ROWS_SHOWN if limit is None else limit or None)
    if failure:
        sys.stdout.flush()
        raise failure
