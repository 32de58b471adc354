"""What `run` and `attach` both do around a recording."""

import contextlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from truthprof.cli.shared import FINDINGS_SHOWN, complain, next_step, open_console
from truthprof.errors import TruthprofError
from truthprof.record.options import Options
from truthprof.record.output import Output
from truthprof.record.session import Outcome, Session


def open_output(path: Path | None, title: str) -> Output:
    name = re.sub(r"[^\w.-]+", "_", title.removesuffix(".py"))[:100].lstrip(".-") or "profile"
    return Output(path or Path(f"{name}.tprof"), replace=path is not None)


def record(
    program: Sequence[str] | int,
    title: str,
    output: Output,
    options: Options,
    show_progress: Callable[[float, int], None] | None = None,
) -> Outcome:
    try:
        return Session(program, title, output, options).record(show_progress)
    except TruthprofError:
        output.discard()
        raise


def finish(output: Output, succeeded: bool) -> None:
    """Give the recording its final name, and show the first screen on stderr."""
    from truthprof.formats.loading import load
    from truthprof.model.tally import Tally
    from truthprof.views.terminal import show_findings

    try:
        output.keep(succeeded)
    except OSError as error:
        complain(f"cannot rename {output.path}: {error.strerror}")
    # The program's exit status must get through even if nobody is left to read the report.
    with contextlib.suppress(OSError, SystemExit):
        console = open_console(stderr=True)
        hint = next_step(output.path) if output.path else None
        console.print()
        show_findings(console, Tally(load(output.readable()), "wall", fold_idle=True), FINDINGS_SHOWN, hint)
        if output.earlier:
            complain(f"the earlier recording is now {output.earlier}")
