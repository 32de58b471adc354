from pathlib import Path
from typing import Any

import click

from truthprof.cli.page import PageCommand, check_page, html_option
from truthprof.cli.probed import probe_options
from truthprof.cli.shared import PID, complain, recording_options, require_linux
from truthprof.errors import TruthprofError
from truthprof.record.options import Options, checked
from truthprof.views.console import open_console


@click.command(cls=PageCommand)
@click.argument("pid", type=PID)
@recording_options
@probe_options
@html_option
@click.option("--live", is_flag=True, help="Watch it meanwhile, as `top` does.")
def attach(pid: int, output: Path | None, html: str | None, live: bool, **options: Any) -> None:
    """Profile a running process and its Python descendants, until Ctrl-C or its end."""
    record_attached(pid, output, options, html=html, live=live)


def record_attached(
    pid: int, output: Path | None, options: dict[str, Any], html: str | None = None, live: bool = False
) -> None:
    require_linux()
    from truthprof.cli import recording
    from truthprof.cli.viewer import find_terminal, live_view
    from truthprof.record.preflight import require_python
    from truthprof.views.progress import sampling_progress

    chosen = checked(Options(**options))
    require_python(pid)
    title = f"process {pid}"
    check_page(html)
    destination = recording.open_output(output, title)
    if live and (terminal := find_terminal()) is not None:
        with live_view(terminal, destination, title, launching=False) as closed:
            outcome = recording.record(pid, title, destination, chosen, lambda *_: closed())
    else:
        with sampling_progress(open_console(stderr=True), title, chosen.duration) as show_progress:
            outcome = recording.record(pid, title, destination, chosen, show_progress)
    if not outcome.samples:
        destination.discard()
        raise TruthprofError(outcome.problems[0] if outcome.problems else f"{title} gave no sample before the end")
    recording.finish(destination, succeeded=not outcome.cut_short, html=html, on_stderr=not live or html == "-")
    for problem in outcome.unrecorded_problems:
        complain(problem)
    if outcome.cut_short:
        raise SystemExit(1)
