"""Options and plumbing that several commands have in common."""

import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from truthprof.errors import TruthprofError
from truthprof.model.text import compiled, printable
from truthprof.record.options import LARGEST_MEAN, MAX_RATE, SMALLEST_MEAN, CaptureMode, Options, Priority

if TYPE_CHECKING:
    from truthprof.model.profile import Profile
    from truthprof.model.vocabulary import Unit

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(readable=False, path_type=Path)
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
        return compiled(text)
    except TruthprofError as error:
        raise click.BadParameter(str(error)) from None


def label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"{text!r} is not KEY=VALUE")
    return key, value


def unit_size(text: str) -> "tuple[float, Unit]":
    from truthprof.formats.units import parse_size

    if size := parse_size(text):
        return size
    raise click.BadParameter(f"{text!r} is not a time or a size, such as 10ms, us or bytes")


def byte_size(text: str) -> float:
    from truthprof.formats.units import parse_bytes

    if not (size := parse_bytes(text)):
        raise click.BadParameter(f"{text!r} is not a size, such as 64KiB or 2GB")
    return size


def heap_mean(text: str) -> int:
    if not SMALLEST_MEAN <= (size := byte_size(text)) <= LARGEST_MEAN:
        raise click.BadParameter(f"{text!r} is not a size from 1KiB to 1GiB")
    return round(size)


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
        click.option("-o", "--output", type=FILE, metavar="FILE", help="Where to record.  [default: NAME.tprof]"),
        click.option("--rate", type=Number(1, MAX_RATE), metavar="HZ", help="A fixed rate.  [default: 1,000, easing]"),
        click.option("--duration", type=Number(0, min_open=True), metavar="S", help="Stop recording after this long."),
        click.option("--native", is_flag=True, help="Show C, C++, Rust and Cython frames too."),
        click.option("--counters", is_flag=True, help="Add page faults, context switches and the CPU's counters."),
        click.option("--args", "arguments", multiple=True, metavar="FUNCTION", help="Record its arguments' values."),
        capture_options,
    )(command)


def heap_options(command: Command) -> Command:
    return _all_of(
        click.option(
            "--heap", is_flag=True, help="Also sample allocations: who holds memory, and who made the garbage."
        ),
        click.option(
            "--heap-mean",
            type=heap_mean,
            metavar="SIZE",
            help="As --heap, with a fixed mean gap between samples, such as 64KiB.  [default: adapts to the cost]",
        ),
    )(command)


def filter_options(command: Command) -> Command:
    """A metric, and the arguments of `load_filtered`."""
    return _all_of(
        click.option(
            "--metric",
            metavar="NAME",
            help="wall, cpu, gc, lock-blame, task-wall, or any other that it has.  [default: its first]",
        ),
        click.option("--unit", type=unit_size, metavar="SIZE", help="What one count stands for, such as 10ms or us."),
        click.option("--focus", type=pattern, multiple=True, help="Only stacks with a matching function or file."),
        click.option("--ignore", type=pattern, multiple=True, help="Leave out stacks with a matching frame."),
        click.option("--hide", type=pattern, multiple=True, help="Charge matching frames to their callers."),
        click.option("--thread", type=pattern, help="Only threads with this name, thread id or process id."),
        click.option("--label", type=label, multiple=True, metavar="KEY=VALUE", help="Only samples with this label."),
        click.option("--from", "since", type=Number(0), metavar="S", help="Only from this second on."),
        click.option("--to", "until", type=Number(0), metavar="S", help="Only up to this second."),
        click.option("--salvage", is_flag=True, help="Read what is left of a truncated or damaged file."),
    )(command)


def selection_options(command: Command) -> Command:
    """The arguments of `load_selection`."""
    return _all_of(click.argument("file", type=FILE), filter_options)(command)


def load_filtered(
    file: Path,
    unit: "tuple[float, Unit] | None",
    focus: tuple[re.Pattern[str], ...],
    ignore: tuple[re.Pattern[str], ...],
    hide: tuple[re.Pattern[str], ...],
    thread: re.Pattern[str] | None,
    label: tuple[tuple[str, str], ...],
    since: float | None,
    until: float | None,
    salvage: bool,
    counts_only: bool = False,
    most_samples: float = math.inf,
) -> "Profile":
    """With `counts_only`, `unit` is passed over for a file that has its own."""
    from truthprof.formats.loading import load
    from truthprof.model import transforms

    profile = load(file, salvage, most_samples)
    if not len(profile.samples):
        raise TruthprofError(f"{file} holds no samples: the program ended before the first one")
    if unit and not (counts_only and profile.units[profile.default_metric] != "count"):
        profile = transforms.with_unit(profile, *unit)
    if thread:
        profile = transforms.select_threads(profile, thread)
    if since is not None or until is not None:
        if profile.known.timeline and (since or 0) >= profile.elapsed:
            raise TruthprofError(f"no sample in {file} ({profile.elapsed:.2f} s long) passes the filters")
        profile = transforms.clip_time(profile, since or 0, math.inf if until is None else until)
    for key, value in label:
        profile = transforms.select_labels(profile, {key: value})
    for transform, patterns in [(transforms.focus, focus), (transforms.ignore, ignore), (transforms.hide, hide)]:
        for expression in patterns:
            profile = transform(profile, expression)
    return profile


def is_filtered(selection: dict[str, Any]) -> bool:
    chosen = [value for name, value in selection.items() if name not in ("metric", "most_samples")]
    return any(chosen) or selection["until"] == 0


def load_selection(file: Path, metric: str | None, shows_traces: bool = False, **filters: Any) -> "tuple[Profile, str]":
    profile = load_filtered(file, **filters)
    metric = metric or profile.default_metric
    if profile.total(metric) or profile.total(profile.default_metric):
        return profile, metric
    if is_filtered(filters):
        raise TruthprofError(f"no sample in {file} passes the filters")
    if not (shows_traces and profile.traces):  # A block may be too short for any sample, and still have traced calls.
        raise TruthprofError(f"no sample in {file} has any weight: what was recorded ended before the first one")
    return profile, metric


def write_output(output: str, chunks: Iterator[bytes], inputs: Sequence[Path]) -> None:
    """`-` stands for stdout."""
    first = next(chunks, b"")  # A format that cannot hold the profile says so before any file is touched.
    try:
        refuse_to_lose(Path(output), inputs)
        with click.open_file(output, "wb") as out:
            out.write(first)
            out.writelines(chunks)
            out.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TruthprofError(f"cannot write {output}: {error.strerror}") from None


def refuse_to_lose(output: Path, inputs: Sequence[Path]) -> None:
    from truthprof.formats.tprof.schema import is_recording

    if is_recording(output) or (output.is_file() and any(map(output.samefile, inputs))):
        raise TruthprofError(f"{output} is a recording, and would be lost; choose another name")


def complain(message: str) -> None:
    click.echo(f"truthprof: {printable(message)}", err=True)


def require_linux() -> None:
    if sys.platform != "linux":
        raise TruthprofError("sampling works only on Linux; `report` and `export` work anywhere")
