import json
import shutil
import signal
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from truthprof.cli.page import PageCommand, check_page, html_option, write_page
from truthprof.cli.program import command_for, users_python
from truthprof.cli.shared import Number, complain, require_linux
from truthprof.errors import TruthprofError
from truthprof.record.titles import is_python
from truthprof.views.console import open_console

if TYPE_CHECKING:
    from truthprof.experiments.audit.profilers import Profiler

_RUNS_OF_A_PROGRAM, _RUNS_FOR_THE_HEAP = 2, 5


@click.command(cls=PageCommand, context_settings={"allow_interspersed_args": False})
@click.option("--profiler", "names", multiple=True, metavar="NAME", help="[default: all that are installed]")
@click.option("--command", "commands", multiple=True, metavar="TEXT", help="As in 'tool -o {out} {python} {script}'.")
@click.option("--quick", is_flag=True, help="Take under a minute for each profiler, and find only larger faults.")
@click.option("--runs", type=click.IntRange(1, 100), metavar="N", help="How often to repeat each measurement.")
@click.option("--seconds", type=Number(0.1, 600), metavar="S", help="How long each calibration program runs.")
@click.option("--case", "cases", multiple=True, metavar="NAME", help="Only this calibration program.")
@click.option("--python", "pythons", multiple=True, metavar="PATH", help="Where to look for profilers, and run them.")
@click.option("--at", multiple=True, metavar="FUNCTION|FILE:LINE", help="The code to slow down in PROGRAM.")
@click.option("--heap", is_flag=True, help="Instead, check the intervals of `run --heap` against known allocations.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
@html_option
@click.argument("program", nargs=-1, metavar="[-- python PROGRAM [ARGS]...]")
def audit(
    names: tuple[str, ...],
    commands: tuple[str, ...],
    quick: bool,
    runs: int | None,
    seconds: float | None,
    cases: tuple[str, ...],
    pythons: tuple[str, ...],
    at: tuple[str, ...],
    heap: bool,
    as_json: bool,
    html: str | None,
    program: tuple[str, ...],
) -> None:
    """Measure whether profilers tell the truth.

    Without a PROGRAM, they are scored on programs whose true profile is known. With one, its hot code is slowed by
    known amounts; it is run many times, with no input.
    """
    require_linux()
    from truthprof.experiments.audit import known, own_program, profilers
    from truthprof.experiments.audit.cases import select_cases
    from truthprof.views import audit_json, scoreboard
    from truthprof.views.progress import task_progress

    if (cases or seconds or pythons) if program else at:
        raise click.UsageError("--at is for a PROGRAM of your own; --case, --seconds and --python are for the others")
    if heap and (program or names or commands or cases or seconds):
        raise click.UsageError("--heap judges truthprof alone, on programs of its own; it takes --runs and --python")
    check_page(html)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # So that the trial under way is ended.
    if heap:
        from truthprof.experiments.audit.heap import audit_heap

        with task_progress(open_console(stderr=True)) as show:
            python = _executable(pythons[0]) if pythons else users_python()
            checked = audit_heap(python, runs or (1 if quick else _RUNS_FOR_THE_HEAP), partial(show, "truthprof"))
        fields, sections = audit_json.heap_report(checked), scoreboard.heap_sections(checked)
    elif program:
        python, *arguments = _python_command(program)
        chosen = _choose(names, commands, [python])
        with task_progress(open_console(stderr=True)) as show:
            show("finding the hot code", "", 0)
            subject = own_program.Program(arguments, profilers.named("truthprof")._replace(python=python), at)
            repeats = runs or (1 if quick else _RUNS_OF_A_PROGRAM)
            slopes = [subject.audit(p, repeats, partial(show, p.name)) for p in chosen]
        fields, sections = audit_json.program_report(slopes), scoreboard.program_sections(slopes)
    else:
        effort = known.QUICK if quick else known.FULL
        effort = effort._replace(runs=runs or effort.runs, seconds=seconds or effort.seconds)
        selected = select_cases(cases)
        chosen = _choose(names, commands, [_executable(python) for python in pythons] or _usual_pythons())
        with task_progress(open_console(stderr=True)) as show:
            audits = [known.audit(p, selected, effort, partial(show, p.name)) for p in chosen]
        fields, sections = audit_json.report(audits), scoreboard.known_sections(audits)
    if as_json:
        click.echo(json.dumps(fields))
    elif html != "-":
        scoreboard.show_sections(open_console(), sections)
    if html is not None:
        from truthprof.views.html.page import render

        write_page(html or "audit.html", render("audit.html", title="Profiler audit", sections=sections), [])


def _choose(names: Sequence[str], commands: Sequence[str], pythons: list[str]) -> "list[Profiler]":
    from truthprof.experiments.audit import profilers

    chosen, missing = [profilers.custom(command, pythons[0]) for command in commands], []
    for wanted in dict.fromkeys(map(profilers.named, names)) if names or commands else profilers.KNOWN:
        if found := profilers.find(wanted, pythons):
            chosen.insert(len(chosen) - len(commands), found)
        else:
            missing.append(wanted.name)
    if missing and names:
        raise TruthprofError(f"{', '.join(missing)}: not installed for {' or '.join(pythons)}, nor on PATH")
    if missing:
        complain(f"not installed, so left out: {', '.join(missing)}")
    return chosen


def _usual_pythons() -> list[str]:
    """The last is for CPython's own sampler."""
    return list(dict.fromkeys(filter(None, [users_python(), sys.executable, shutil.which("python3.15")])))


def _executable(name: str) -> str:
    if not (path := shutil.which(name)):
        raise TruthprofError(f"cannot run {name}: there is no such program", 127)
    return path


def _python_command(program: Sequence[str]) -> list[str]:
    """Profilers that run inside the program take a script or a module, and nothing else."""
    python, *arguments = (
        command_for(program[1:], True, False) if program[0] == "-m" else command_for(program, False, True)
    )
    if not is_python([python]) or not arguments or (arguments[0].startswith("-") and arguments[0] != "-m"):
        raise TruthprofError(
            "the program must be `python SCRIPT` or `python -m MODULE`, with no interpreter options", 2
        )
    return [_executable(python), *arguments]
