import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from truthprof.cli.attach import record_attached
from truthprof.cli.page import PageCommand, html_option
from truthprof.cli.probed import probe_options
from truthprof.cli.shared import FILE, PID, recording_options
from truthprof.views.console import open_console

if TYPE_CHECKING:
    from truthprof.model.profile import Profile


@click.command(cls=PageCommand)
@click.argument("target", type=FILE, metavar="PID|FILE")
@recording_options
@probe_options
@html_option
def top(target: Path, output: Path | None, html: str | None, **options: Any) -> None:
    """Watch a running process's hot lines and threads, or browse a file in the same view.

    Nothing is kept unless you give -o, or press s. Without a terminal, it prints the first screen when it ends.
    """
    if str(target).isdecimal():
        record_attached(PID.convert(int(target.name), None, None), output or Path(os.devnull), options, html, live=True)
        return
    context = click.get_current_context()
    for option in context.command.params[1:]:
        if context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{option.opts[-1]} is for recording a process, and {target} is a file")
    from truthprof.formats.loading import load
    from truthprof.model.tally import Tally
    from truthprof.views.findings import FINDINGS_SHOWN
    from truthprof.views.live import LiveView
    from truthprof.views.terminal import show_findings

    profile = load(target)
    if sys.stdin.isatty() and sys.stderr.isatty():
        LiveView(_FileFeed(profile, target)).run()
    else:
        show_findings(open_console(), Tally(profile, profile.default_metric, fold_idle=True), FINDINGS_SHOWN, None)


class _FileFeed:
    def __init__(self, profile: "Profile", path: Path) -> None:
        self._profile, self._path = profile, path

    def read(self) -> "Profile":
        return self._profile

    def save(self) -> str:
        return f"it is in {self._path} already"

    def output(self) -> str:
        return ""

    def has_ended(self) -> bool:
        return False

    def interrupt(self) -> bool:
        return False
