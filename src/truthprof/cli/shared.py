"""Options and plumbing that several commands have in common."""

import math
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from truthprof.errors import TruthprofError
from truthprof.model.text import printable
from truthprof.record.options import MAX_RATE, CaptureMode, Options, Priority

if TYPE_CHECKING:
    from rich.console import Console

    from truthprof.model.profile import Profile, Unit

Command = TypeVar("Command", bound=Callable[..., Any])

FINDINGS_SHOWN = 5
PID = click.IntRange(1, 1 << 22)


class Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail("it is not a number", param, ctx)
        return number


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise click.BadParameter(f"{text!r} is not a regular expression: {error}") from None


def unit_size(text: str) -> "tuple[float, Unit]":
    from truthprof.formats.units import parse_size

    if size := parse_size(text):
        return size
    raise click.BadParameter(f"{text!r} is not a time or a size, such as 10ms, us or bytes")


def _all_of(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def capture_options(command: Command) -> Command:
    defaults = Options()
    return _all_of(
        click.option(
            "--capture",
            type=click.Choice(get_args(CaptureMode)),
            default=defaults.capture,
            show_default=True,
            help="How to hold a thread still. A stop can cut large reads and writes short.",
        ),
        click.option(
            "--priority",
            type=click.Choice(get_args(Priority)),
            default=defaults.priority,
            show_default=True,
            help="The most urgent scheduling that the sampler may ask for.",
        ),
    )(command)


def recording_options(command: Command) -> Command:
    return _all_of(
        click.option("-o", "--output", type=Path, metavar="FILE", help="Where to record.  [default: NAME.tprof]"),
        click.option("--rate", type=Number(1, MAX_RATE), metavar="HZ", help="A fixed rate.  [default: 1,000, easing]"),
        click.option("--duration", type=Number(0, min_open=True), metavar="S", help="Stop recording after this long."),
        capture_options,
    )(command)


def selection_options(command: Command) -> Command:
    """The arguments of `load_selection`."""
    return _all_of(
        click.argument("file", type=Path),
        click.option("--metric", metavar="NAME", help="wall, cpu, or one that the file names.  [default: its first]"),
        click.option("--unit", type=unit_size, metavar="SIZE", help="What one count stands for, such as 10ms or us."),
        click.option("--focus", type=pattern, multiple=True, help="Only stacks with a matching function or file."),
        click.option("--ignore", type=pattern, multiple=True, help="Leave out stacks with a matching frame."),
        click.option("--hide", type=pattern, multiple=True, help="Charge matching frames to their callers."),
        click.option("--thread", type=pattern, help="Only threads with this name, thread id or process id."),
        click.option("--from", "since", type=Number(0), metavar="S", help="Only from this second on."),
        click.option("--to", "until", type=Number(0), metavar="S", help="Only up to this second."),
        click.option("--salvage", is_flag=True, help="Read what is left of a truncated or damaged file."),
    )(command)


def load_selection(
    file: Path,
    metric: str | None,
    unit: "tuple[float, Unit] | None",
    focus: tuple[re.Pattern[str], ...],
    ignore: tuple[re.Pattern[str], ...],
    hide: tuple[re.Pattern[str], ...],
    thread: re.Pattern[str] | None,
    since: float | None,
    until: float | None,
    salvage: bool,
) -> "tuple[Profile, str]":
    from truthprof.formats.loading import load
    from truthprof.model import transforms

    profile = whole = load(file, salvage)
    if unit:
        profile = transforms.with_unit(profile, *unit)
    metric = metric or profile.default_metric
    if thread:
        profile = transforms.select_threads(profile, thread)
    if since is not None or until is not None:
        profile = transforms.clip_time(profile, since or 0, math.inf if until is None else until)
    for transform, patterns in [(transforms.focus, focus), (transforms.ignore, ignore), (transforms.hide, hide)]:
        for expression in patterns:
            profile = transform(profile, expression)
    if not len(whole.samples):
        raise TruthprofError(f"{file} holds no samples: the program ended before the first one")
    if not profile.total(metric) + profile.total(profile.default_metric):
        length = f" ({whole.elapsed:.2f} s long)" if whole.known.timeline else ""
        raise TruthprofError(f"no sample in {file}{length} passes the filters")
    return profile, metric


def open_console(stderr: bool = False) -> "Console":
    from rich.console import Console

    console = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # A file has no edge to wrap at.
    return console


def next_step(recording: Path) -> str:
    return f"truthprof report {shlex.quote(str(recording))} --by function"


def complain(message: str) -> None:
    click.echo(f"truthprof: {printable(message)}", err=True)


def require_linux() -> None:
    if sys.platform != "linux":
        raise TruthprofError("sampling works only on Linux; `report` and `export` work anywhere")
