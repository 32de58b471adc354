import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from truthprof.cli.page import check_page, html_option, write_page
from truthprof.cli.program import command_for
from truthprof.cli.run import RunCommand, _exit_like, program_arguments
from truthprof.cli.shared import Number, complain, require_linux
from truthprof.errors import TruthprofError
from truthprof.record.titles import title_for
from truthprof.views.console import open_console

if TYPE_CHECKING:
    from truthprof.experiments.causal.inquiry import Inquiry
    from truthprof.experiments.causal.results import Results

_PLACE = "FUNCTION|FILE:LINE"


@click.command(cls=RunCommand, context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", "outputs", multiple=True, metavar="FILE", help="JSON; or .coz for Coz, or .html.")
@click.option("--target", "targets", multiple=True, metavar=_PLACE, help="[default: the hottest of your own lines]")
@click.option("--progress", metavar=_PLACE, help="Count this as progress. It may also be a marked point's name.")
@click.option("--repeat", is_flag=True, help="Allow it to be run many times, if one run shows too little progress.")
@click.option("--duration", type=Number(0, min_open=True), metavar="S", help="End the experiments after this long.")
@click.option("--stop", is_flag=True, help="Send the program SIGTERM after the experiments, and do not wait for it.")
@click.option("--json", "as_json", is_flag=True, help="Print the curves as JSON. The program's stdout goes to stderr.")
@html_option
@program_arguments
def causal(
    program: tuple[str, ...],
    is_module: bool,
    is_command: bool,
    outputs: tuple[str, ...],
    targets: tuple[str, ...],
    progress: str | None,
    repeat: bool,
    duration: float | None,
    stop: bool,
    as_json: bool,
    html: str | None,
) -> None:
    """Predict what making a line or a function faster would gain, by experiments on the running program.

    Progress is truthprof.progress(), `with truthprof.latency()`, a request through truthprof's middleware, --progress,
    or with --repeat a whole run. The report goes to stderr once the ranking is settled. The program then runs on to
    its end, and the exit status is its own.
    """
    require_linux()
    from truthprof.experiments.causal.launch import Launch
    from truthprof.experiments.causal.request import Request, resolved
    from truthprof.experiments.causal.stage import Stage
    from truthprof.probe.places import Wishes

    command = command_for(program, is_module, is_command)
    names = [resolved("--target", name) for name in dict.fromkeys(targets)]
    progress = progress if progress is None or ":" not in progress else resolved("--progress", progress)
    request = Request(command, title_for(command), names, progress, repeat, duration)
    files = [(name, Path(name).suffix.lower()) for name in outputs]
    files += [] if html is None else [(html or "causal.html", ".html")]
    for name, _ in files:
        if name in ("-", ""):
            raise click.UsageError("stdout is the program's; name a file, or use --json")
        check_page(name)
        if Path(name).suffix == ".py" and Path(name).exists():
            raise TruthprofError(f"{name} is a program, and would be lost; choose another name", 2)
    json_out = _take_stdout() if as_json else None
    stage = Stage()
    launch = Launch(command, request.title, stage.plans(Wishes(names, [progress] if progress else [])))
    unfinished: list[Inquiry] = []

    def study_live() -> None:
        from truthprof.experiments.causal.inquiry import Inquiry
        from truthprof.views.progress import task_progress

        inquiry = Inquiry(request, stage, launch)
        with task_progress(open_console(stderr=True)) as show:
            inquiry.study_live(show, complain)
        if repeat and inquiry.is_thin and launch.ended.is_set():
            unfinished.append(inquiry)
            return
        _report(inquiry.results(), files, json_out)
        if stop:
            launch.end_program(stage.processes())
        elif not launch.ended.wait(1):
            complain("the experiments are over, and the program runs on as usual; --stop would end it")

    status = launch.run(study_live)
    for inquiry in unfinished:
        if status:
            complain(f"the program ended with status {status}, so it is not repeated")
        else:
            _study_repeats(inquiry)
        _report(inquiry.results(), files, json_out)
    _exit_like(status)


def _take_stdout() -> IO[str]:
    ours = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return ours


def _study_repeats(inquiry: "Inquiry") -> None:
    from truthprof.views.progress import task_progress

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # So that the run under way is ended.
    with task_progress(open_console(stderr=True)) as show:
        inquiry.study_repeats(show)


def _report(results: "Results", files: Sequence[tuple[str, str]], json_out: IO[str] | None) -> None:
    from truthprof.views.causal import show_results
    from truthprof.views.causal_files import as_fields, coz_lines

    text = json.dumps(as_fields(results)) + "\n"
    for name, suffix in files:
        if suffix in (".html", ".htm"):
            from truthprof.views.html.causal import render_results

            write_page(name, render_results(results), [])
        else:
            write_page(name, "".join(coz_lines(results)) if suffix == ".coz" else text, [])
    if json_out:
        with json_out:
            json_out.write(text)
        for note in results.notes:
            complain(note)
    else:
        show_results(open_console(stderr=True), results)
