import contextlib
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import click

from truthprof.cli.diff import enforce_limit, grain_option
from truthprof.cli.program import command_for
from truthprof.cli.shared import Number, complain, require_linux
from truthprof.errors import TruthprofError
from truthprof.views.console import open_console

if TYPE_CHECKING:
    from truthprof.experiments.compare.contender import Contender
    from truthprof.experiments.compare.race import Goal
    from truthprof.model.comparison import Grain
    from truthprof.model.statistics import Estimate
    from truthprof.views.compare import Outcome

#: In time limits, for one run.
_PATIENCE = 10
_A_DAY = 86_400


@click.command()
@click.argument("commands", nargs=-1, required=True, metavar="('COMMAND A' 'COMMAND B' | --git REV1 REV2 -- COMMAND)")
@click.option("--git", "revisions", nargs=2, metavar="REV1 REV2", help="Two revisions; . is the working tree.")
@click.option("--setup", metavar="COMMAND", help="With --git, run this once in each checkout, as for a build.")
@click.option(
    "--time-limit", type=Number(0.01, _A_DAY), default=45, show_default=True, metavar="S", help="For the timed runs."
)
@click.option("--precision", type=Number(0, min_open=True), metavar="PCT", help="Stop at this margin.  [default: 1-5]")
@click.option(
    "--warmup", type=click.IntRange(0), default=1, show_default=True, metavar="N", help="Untimed runs a side."
)
@click.option("--profile/--no-profile", default=True, help="Find where the time moved.  [default: profile]")
@grain_option
@click.option("--fail-above", type=Number(0), metavar="PCT", help="Exit with 1 if B is provably slower, and by more.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as JSON.")
def compare(
    commands: tuple[str, ...],
    revisions: tuple[str, str] | None,
    setup: str | None,
    time_limit: float,
    precision: float | None,
    warmup: int,
    profile: bool,
    by: "Grain",
    fail_above: float | None,
    as_json: bool,
) -> None:
    """Time two commands, or two revisions, against each other.

    Each is run many times, with no input and no profiler. A few profiled runs then show where the time moved.
    """
    require_linux()
    if not revisions and (len(commands) != 2 or setup):
        raise click.UsageError("give two commands, each in quotes; or: --git REV1 REV2 [--setup COMMAND] -- COMMAND")
    if not all(map(str.strip, commands[: 1 if revisions else 2])):
        raise click.UsageError("a command is empty")
    from truthprof.experiments.compare.contender import Contender
    from truthprof.experiments.compare.race import Goal
    from truthprof.experiments.compare.revisions import revision_contenders
    from truthprof.views.compare import outcome_fields, show_outcome
    from truthprof.views.progress import task_progress

    for ending in signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT:  # So that the run and the checkouts are cleared away.
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    goal = Goal(time_limit, warmup, precision and precision / 100, fail_above and fail_above / 100)
    patience = _PATIENCE * time_limit
    try:
        with task_progress(open_console(stderr=True)) as show, contextlib.ExitStack() as stack:
            if revisions:
                contenders, notes = stack.enter_context(
                    revision_contenders(revisions, _words(commands), setup, patience, lambda step: show(step, "", 0))
                )
            else:
                pairs = zip("AB", commands, strict=True)
                contenders, notes = [Contender(name, command, command, patience) for name, command in pairs], []
            outcome, interrupted = _measure(contenders, notes, goal, by if profile else None, show)
    except (TruthprofError, OSError) as error:
        raise TruthprofError(str(error), 2) from None  # 1 means a regression.
    except KeyboardInterrupt:
        raise TruthprofError("interrupted before there was anything to compare", 128 + signal.SIGINT) from None
    if as_json:
        click.echo(json.dumps(outcome_fields(outcome)))
    else:
        show_outcome(open_console(), outcome)
    if interrupted:
        sys.exit(128 + signal.SIGINT)
    ratio = outcome.timings.ratio(outcome.timings.seconds)
    if outcome.timings.verdict == "slower":
        enforce_limit(ratio.value - 1, fail_above)
    if goal.gate is not None and ratio.high > 1 + goal.gate:
        complain(f"a rise above the limit of {fail_above:g}% was not found, but is not ruled out either")


def _words(command: Sequence[str]) -> list[str]:
    """It may be in quotes, as the two commands are."""
    if len(command) == 1 and not os.path.isfile(text := command[0]):  # noqa: PTH113
        if re.search(r"""[;&|<>$`*?~'"\\\n]|^\s*\w+=""", text):
            return ["sh", "-c", text]
        command = text.split()
    return command_for(command, is_module=False, is_command=True)


def _measure(
    contenders: "list[Contender]",
    notes: list[str],
    goal: "Goal",
    grain: "Grain | None",
    show: Callable[[str, str, float], None],
) -> "tuple[Outcome, bool]":
    """Also tells whether the user cut it short."""
    from truthprof.experiments.compare.race import race
    from truthprof.experiments.compare.whereabouts import NoProfile, locate_change
    from truthprof.views.compare import Outcome, describe_ratio
    from truthprof.views.wording import plural

    def show_race(pairs: int, ratio: "Estimate | None", spent: float) -> None:
        show(*("timing", f"{plural(pairs, 'pair')}: {describe_ratio(ratio)}") if ratio else ("warming up", ""), spent)

    timings, moved = race(contenders, goal, show_race), None
    interrupted = timings.ending == "interrupted"
    try:
        if grain and not interrupted:
            moved = locate_change(contenders, grain, goal.seconds, lambda done: show("profiling", "", done))
    except NoProfile as reason:
        notes = [*notes, str(reason)]
    except KeyboardInterrupt:
        interrupted = True
    return Outcome([contender.title for contender in contenders], timings, moved, notes), interrupted
