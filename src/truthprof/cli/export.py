import importlib
import sys
from typing import Any

import click

from truthprof.cli.shared import FILE, complain, load_selection, selection_options, write_output
from truthprof.errors import TruthprofError

#: Each format's module, and the endings of the file names that imply it.
_WRITERS = {
    "folded": ("folded", ()),
    "speedscope": ("speedscope", (".speedscope.json", ".speedscope")),
    "pprof": ("pprof", (".pprof", ".pb.gz")),
    "pstats": ("pstats", (".pstats", ".prof")),
    "callgrind": ("callgrind", (".callgrind",)),
    "firefox": ("firefox", (".firefox.json",)),
    "chrome": ("chrome_trace", (".trace.json",)),
    "csv": ("spreadsheet", (".csv",)),
}
_BINARY = ("pprof", "pstats")


@click.command()
@selection_options
@click.option("--format", type=click.Choice(list(_WRITERS)), help="[default: as OUT's name implies, or folded]")
@click.option(
    "-o",
    "--output",
    default="-",
    shell_complete=FILE.shell_complete,
    metavar="OUT",
    help="Where to write.  [default: stdout]",
)
def export(output: str, format: str | None, **selection: Any) -> None:
    """Write a recording, or another profiler's file, in another tool's format."""
    format = format or _implied_by(output)
    if output == "-" and format in _BINARY and sys.stdout.isatty():
        raise TruthprofError(f"{format} is a binary format; name a file with -o")
    profile, metric = load_selection(**selection)
    chunks = importlib.import_module(f"truthprof.formats.{_WRITERS[format][0]}").write(profile, metric)
    write_output(output, chunks, [selection["file"]])
    if profile.known.paths == "estimated":
        from truthprof.views.summary import ESTIMATED_PATHS

        complain(ESTIMATED_PATHS)


def _implied_by(output: str) -> str:
    for name, (_, endings) in _WRITERS.items():
        if output.endswith(endings):
            return name
    if output.endswith(".json"):
        raise TruthprofError(f"{output} could be speedscope, firefox or chrome; choose one with --format")
    if output.endswith((".html", ".svg")):
        raise TruthprofError(f"export cannot write {output}; `truthprof report --html` makes a page with a flame graph")
    return "folded"
