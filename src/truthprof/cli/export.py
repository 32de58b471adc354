import importlib
import sys
from pathlib import Path
from typing import Any

import click

from truthprof.cli.shared import complain, load_selection, selection_options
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
@click.option("-o", "--output", default="-", metavar="OUT", help="Where to write.  [default: stdout]")
def export(output: str, format: str | None, **selection: Any) -> None:
    """Write a recording, or another profiler's file, in another tool's format."""
    format = format or next((name for name, (_, endings) in _WRITERS.items() if output.endswith(endings)), "folded")
    if output == "-" and format in _BINARY and sys.stdout.isatty():
        raise TruthprofError(f"{format} is a binary format; name a file with -o")
    profile, metric = load_selection(**selection)
    chunks = importlib.import_module(f"truthprof.formats.{_WRITERS[format][0]}").write(profile, metric)
    first = next(chunks, b"")  # A format that cannot hold the profile says so before any file is touched.
    try:
        _refuse_to_lose(Path(output), selection["file"])
        with click.open_file(output, "wb") as out:
            out.write(first)
            out.writelines(chunks)
            out.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TruthprofError(f"cannot write {output}: {error.strerror}") from None
    if profile.known.paths == "estimated":
        from truthprof.views.summary import ESTIMATED_PATHS

        complain(ESTIMATED_PATHS)


def _refuse_to_lose(output: Path, source: Path) -> None:
    from truthprof.formats.tprof.schema import is_recording

    if is_recording(output) or (output.is_file() and output.samefile(source)):
        raise TruthprofError(f"{output} is a recording, and would be lost; choose another name with -o")
