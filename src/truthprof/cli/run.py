import contextlib
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from truthprof.cli.page import PageCommand, check_page, html_option
from truthprof.cli.probed import probe_options, require_probe
from truthprof.cli.program import command_for
from truthprof.cli.shared import FILE, Command, complain, recording_options, require_linux
from truthprof.record.options import Options, checked
from truthprof.record.titles import is_python, title_for

if TYPE_CHECKING:
    from truthprof.record.output import Output


class RunCommand(PageCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        rest = super().parse_args(ctx, args)
        ours = given[: len(given) - len(ctx.params.get("program") or ())]
        ctx.params["is_command"] = ours[-1:] == ["--"]
        return rest


def program_arguments(command: Command) -> Command:
    """For a `RunCommand`, which adds `is_command`."""
    metavar = "(SCRIPT | -m MODULE | -- COMMAND) [ARGS]..."
    program = click.argument("program", nargs=-1, required=True, shell_complete=FILE.shell_complete, metavar=metavar)
    return click.option("-m", "is_module", is_flag=True, help="Run a module, as `python -m` does.")(program(command))


@click.command(cls=RunCommand, context_settings={"allow_interspersed_args": False})
@recording_options
@probe_options
@html_option
@click.option("--live", is_flag=True, help="Watch it as it runs. What it prints is shown when the view closes.")
@program_arguments
def run(
    program: tuple[str, ...],
    is_module: bool,
    is_command: bool,
    output: Path | None,
    html: str | None,
    live: bool,
    **options: Any,
) -> None:
    """Run a program and profile it, with all its threads and Python descendants.

    The report goes to stderr, and the exit status is the program's.
    """
    require_linux()
    from truthprof.cli import recording

    command = command_for(program, is_module, is_command)
    title = title_for(command)
    chosen = checked(Options(**options))
    if chosen.calls or chosen.trace:
        require_probe(command)
    check_page(html)
    if html == "-":
        raise click.UsageError("stdout is the program's; name a file for --html")
    destination = recording.open_output(output, title)
    with _watching(destination, title) if live else contextlib.nullcontext():
        outcome = recording.record(command, title, destination, chosen)
    status = os.waitstatus_to_exitcode(outcome.wait_status or 0)
    with contextlib.suppress(OSError):
        # A Python that ends within a few milliseconds is no failure of ours, nor of the user's.
        if outcome.samples or (not outcome.problems and (outcome.found_python or is_python(command))):
            has_figures = outcome.samples > 0 or chosen.calls or bool(chosen.trace)
            recording.finish(destination, succeeded=status == 0 and has_figures and not outcome.cut_short, html=html)
            for problem in outcome.unrecorded_problems:
                complain(problem)
        else:
            status = status or 1
            destination.discard()
            complain(outcome.problems[0] if outcome.problems else f"{title} started no Python process")
    _exit_like(status)


def _watching(destination: "Output", title: str) -> contextlib.AbstractContextManager[object]:
    from truthprof.cli.viewer import find_terminal, live_view

    if (terminal := find_terminal()) is None:
        complain("there is no terminal, so no live view")
        return contextlib.nullcontext()
    return live_view(terminal, destination, title, launching=True)


def _exit_like(status: int) -> NoReturn:
    """Die of the program's signal, if it had one, since shells and supervisors tell that from an exit."""
    try:
        sys.stderr.flush()
    except OSError:  # Nobody reads it. Another failure at exit would put 120 in place of the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our core must not overwrite the program's.
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)
