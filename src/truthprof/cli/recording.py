"""What `run` and `attach` both do around a recording."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from truthprof.cli.page import most_samples, page_beside, write_page
from truthprof.cli.shared import complain
from truthprof.errors import TruthprofError
from truthprof.record.options import Options
from truthprof.record.output import Output
from truthprof.record.session import OnStep, Outcome, Session
from truthprof.views.console import next_step, open_console


def open_output(path: Path | None, title: str) -> Output:
    name = re.sub(r"[^\w.-]+", "_", title.removesuffix(".py"))[:100].lstrip(".-") or "profile"
    return Output(path or Path(f"{name}.tprof"), replace=path is not None)


def record(
    program: Sequence[str] | int,
    title: str,
    output: Output,
    options: Options,
    on_step: OnStep | None = None,
) -> Outcome:
    try:
        return Session(program, title, output, options).record(on_step)
    except TruthprofError:
        output.discard()
        raise


def finish(output: Output, succeeded: bool, html: str | None, on_stderr: bool = True) -> None:
    """Give the recording its final name, and show the first screen."""
    from truthprof.formats.loading import load
    from truthprof.model.tally import Tally
    from truthprof.views.screen import show_first_screen

    try:
        output.keep(succeeded)
    except OSError as error:
        complain(f"cannot rename {output.path}: {error.strerror}")
    # The program's exit status must get through even if nobody is left to read the report.
    with contextlib.suppress(OSError, SystemExit):
        console, profile = open_console(stderr=on_stderr), load(output.readable(), most_samples=most_samples(html))
        hint = next_step(output.path) if output.path and html is None else None
        console.print()
        show_first_screen(console, Tally(profile, profile.default_metric, fold_idle=True), None, hint)
        if output.earlier:
            complain(f"the earlier recording is now {output.earlier}")
        if html is not None:
            from truthprof.views.html.report import render_report

            try:
                write_page(
                    html or page_beside(output.path or Path()), render_report(profile, profile.default_metric), []
                )
            except TruthprofError as error:
                complain(str(error))
