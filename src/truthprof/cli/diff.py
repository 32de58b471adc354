import glob
import itertools
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from truthprof.cli.page import PageCommand, html_option, write_page
from truthprof.cli.shared import FILE, Number, complain, filter_options, load_filtered
from truthprof.errors import TruthprofError
from truthprof.views.console import open_console

if TYPE_CHECKING:
    from truthprof.model.comparison import Grain
    from truthprof.model.profile import Profile

#: Stands for `--` among the files, which click would swallow.
_DIVIDER = "\0"
_MOST_RECORDINGS = 200

grain_option = click.option("--by", type=click.Choice(["function", "line"]), default="function", show_default=True)


class _DiffCommand(PageCommand):
    arguments = 2

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [_DIVIDER if argument == "--" else argument for argument in args])


@click.command(cls=_DiffCommand)
@click.argument("files", nargs=-1, required=True, type=Path, shell_complete=FILE.shell_complete, metavar="BEFORE AFTER")
@filter_options
@grain_option
@click.option("--idle", is_flag=True, help="Compare idle threads too.")
@click.option(
    "--fail-above",
    type=Number(0),
    metavar="PCT",
    help="Exit with 1 if the total, or anything that was a twentieth of it, has provably risen by more.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the changes as JSON.")
@html_option
def diff(
    files: tuple[Path, ...],
    metric: str | None,
    by: "Grain",
    idle: bool,
    fail_above: float | None,
    as_json: bool,
    html: str | None,
    **filters: Any,
) -> None:
    """Show what got slower or faster, beyond the noise.

    Each side is a recording, a folder of them, or a quoted pattern. Or list them, with -- between the sides.
    """
    from truthprof.model.comparison import compare
    from truthprof.views.diff import diff_fields, show_diff

    sides = _sides(files)
    paths = [[path for name in side for path in _expand(name)] for side in sides]
    if max(map(len, paths)) > _MOST_RECORDINGS:
        raise TruthprofError(f"a side has more than the limit of {_MOST_RECORDINGS} recordings", 2)
    try:
        before, after = ([_load(path, **filters) for path in side] for side in paths)
        comparison = compare(before, after, metric, by, fold_idle=not idle)
    except TruthprofError as error:
        raise TruthprofError(str(error), 2) from None  # 1 means a regression.
    if not any(comparison.totals):
        raise TruthprofError("no sample on either side passes the filters", 2)
    title = " → ".join(f"{side[0]}{' ...' * (len(side) > 1)}" for side in sides)
    if html is not None:
        from truthprof.views.html.report import render_diff

        write_page(html or "diff.html", render_diff(comparison, title), [*paths[0], *paths[1]])
    if as_json:
        click.echo(json.dumps(diff_fields(comparison)))
    elif html != "-":
        show_diff(open_console(), comparison, title)
    enforce_limit(comparison.worst_rise(), fail_above)


def enforce_limit(rise: float, percent: float | None) -> None:
    if percent is not None and 100 * rise > percent:
        complain(f"a rise of {rise:.{1 if rise < 0.2 else 0}%} is above the limit of {percent:g}%")
        raise SystemExit(1)


def _load(path: Path, thread: re.Pattern[str] | None, **filters: Any) -> "Profile":
    from truthprof.model.comparison import with_process_time
    from truthprof.model.transforms import select_threads

    profile = load_filtered(path, counts_only=True, thread=None, **filters)
    chosen = select_threads(profile, thread) if thread else profile
    return with_process_time(chosen, profile, filters["label"]) if profile.known.pooled else chosen


def _sides(files: tuple[Path, ...]) -> list[list[Path]]:
    """Without a divider, as after `diff old-*.tprof new-*.tprof`, the names must fall into two families."""
    divider = Path(_DIVIDER)
    sides = [list(side) for divides, side in itertools.groupby(files, divider.__eq__) if not divides]
    if len(sides) == 1 and len(sides[0]) == 2:
        return [[file] for file in sides[0]]
    if len(sides) == 1:
        families = itertools.groupby(
            sides[0], lambda file: (file.parent, re.sub(r"[.\-_]?\d+(?=\.\w+$)", "", file.name))
        )
        sides = [list(family) for _, family in families]
    if len(sides) != 2:
        raise click.UsageError("give two sides; with several files a side, put -- between the sides")
    return sides


def _expand(name: Path) -> list[Path]:
    if name.is_dir():
        if not (found := sorted(name.glob("*.tprof"))):
            raise TruthprofError(f"{name} holds no .tprof file", 2)
        return found
    if name.exists():
        return [name]
    return [Path(file) for part in str(name).split(",") for file in sorted(glob.glob(part)) or [part]]  # noqa: PTH207
