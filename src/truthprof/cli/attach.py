from pathlib import Path
from typing import Any

import click

from truthprof.cli.shared import PID, complain, open_console, recording_options, require_linux
from truthprof.errors import TruthprofError
from truthprof.record.options import Options


@click.command()
@click.argument("pid", type=PID)
@recording_options
def attach(pid: int, output: Path | None, **options: Any) -> None:
    """Profile a running process and its Python descendants, until Ctrl-C or its end."""
    require_linux()
    from truthprof.cli import recording
    from truthprof.record.preflight import require_python
    from truthprof.views.progress import sampling_progress

    require_python(pid)
    title = f"process {pid}"
    destination = recording.open_output(output, title)
    with sampling_progress(open_console(stderr=True), title, options["duration"]) as show_progress:
        outcome = recording.record(pid, title, destination, Options(**options), show_progress)
    if not outcome.samples:
        destination.discard()
        raise TruthprofError(outcome.problems[0] if outcome.problems else f"{title} gave no sample before the end")
    recording.finish(destination, succeeded=not outcome.cut_short)
    for problem in outcome.unrecorded_problems:
        complain(problem)
    if outcome.cut_short:
        raise SystemExit(1)
