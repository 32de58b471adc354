import contextlib
import os
import re
from pathlib import Path, PurePosixPath

import click

from truthprof.cli.fleet import own_labels, span, store_option
from truthprof.cli.shared import FILE, PID, Number, byte_size, capture_options, complain, pattern, require_linux
from truthprof.errors import TruthprofError
from truthprof.record.options import CaptureMode, Options, Priority

_CGROUPS = Path("/sys/fs/cgroup")
#: Seconds for the last deliveries.
_PARTING = 10
_MOST_COMPLAINTS = 1000


def _cgroup(text: str) -> PurePosixPath:
    """As /proc/PID/cgroup has it. It need not exist yet."""
    path = PurePosixPath(os.path.normpath(f"/{text.lstrip('/')}"))
    if not path.is_relative_to(_CGROUPS):
        return path
    mount = next(folder for folder in [Path(path), *Path(path).parents] if folder.is_mount())
    return PurePosixPath("/", path.relative_to(mount if mount.is_relative_to(_CGROUPS) else _CGROUPS))


def _percent(text: str) -> float:
    return Number(0.001, 10).convert(text.strip().removesuffix("%"), None, None) / 100


@click.command()
@click.option("--pid", "pids", type=PID, multiple=True, help="This process and its descendants.")
@click.option("--cgroup", "cgroups", type=_cgroup, multiple=True, metavar="PATH", help="All in or below this cgroup.")
@click.option("--match", type=pattern, multiple=True, help="Those whose command line matches, and their descendants.")
@click.option("--all", "everything", is_flag=True, help="Every Python process that it may read.")
@store_option
@click.option("--push", metavar="URL", envvar="TRUTHPROF_PUSH", help="Also send to Pyroscope, or by OTLP.")
@click.option(
    "--label", "labels", multiple=True, callback=own_labels, metavar="KEY=VALUE", help="Label all it records."
)
@click.option("--duration", type=Number(0.1), metavar="S", help="End after this long.")
@click.option(
    "--budget", type=_percent, default="0.2", show_default=True, metavar="PCT", help="Of each process's time."
)
@click.option("--window", type=Number(1, 600), default=60, show_default=True, metavar="S", help="Store this often.")
@click.option("--spool", type=FILE, metavar="DIR", help="Where windows wait for ClickHouse.")
@click.option("--keep", type=span, default="7d", show_default=True, metavar="AGE", help="For the folder or spool.")
@click.option("--max-size", type=byte_size, default="1GiB", show_default=True, metavar="SIZE", help="Likewise.")
@capture_options
def agent(
    pids: tuple[int, ...],
    cgroups: tuple[PurePosixPath, ...],
    match: tuple[re.Pattern[str], ...],
    everything: bool,
    store: str | None,
    push: str | None,
    labels: dict[str, str],
    duration: float | None,
    budget: float,
    window: float,
    spool: Path | None,
    keep: float,
    max_size: float,
    capture: CaptureMode,
    priority: Priority,
) -> None:
    """Profile many processes all the time, within a budget. `truthprof query` reads the result."""
    if not (pids or cgroups or match or everything):
        raise click.UsageError("choose processes with --pid, --cgroup, --match or --all")
    require_linux()
    from truthprof.fleet.agent import Agent, Plan
    from truthprof.fleet.census import Selection
    from truthprof.fleet.folder import Folder, Limits
    from truthprof.fleet.spool import Spool
    from truthprof.fleet.stores import open_store, own_folder
    from truthprof.views.wording import plural

    destination, others = open_store(store), []
    if push:
        from truthprof.fleet.push import open_push

        others.append(open_push(push))
    if isinstance(destination, Folder) and spool:
        raise click.UsageError("a store that is a folder is its own spool; leave --spool out")
    folder = destination if isinstance(destination, Folder) else Folder(spool) if spool else own_folder("spool")
    options = Options(duration=duration, capture=capture, priority=priority, budget=budget)
    tell = _Complaints()
    sampling = Agent(Plan(Selection(pids, cgroups, match, everything), labels, options, window), tell)
    folder.create()
    windows = Spool(folder, Limits(keep, int(max_size)), None if folder is destination else destination, others, tell)
    tell(f"sampling into {destination.name}")
    try:
        sampling.run(windows.add)
    finally:
        waiting = windows.close(_PARTING)
    counts = [f"{plural(windows.written, 'window')} of {plural(sampling.found, 'process')}"]
    counts += [f"{waiting:,} still waiting in {folder.name}"] * bool(waiting)
    tell("; ".join(counts + [f"{windows.dropped:,} dropped"] * bool(windows.dropped)))
    if not sampling.found:
        raise TruthprofError("no Python process was found that it may read")


class _Complaints:
    """Says each thing once, and outlives whoever reads it."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, message: str) -> None:
        kind = re.sub(r"process \d+", "", message)
        if kind not in self._said:
            self._said = {kind, *self._said} if len(self._said) < _MOST_COMPLAINTS else {kind}
            with contextlib.suppress(OSError):
                complain(message)
