from pathlib import Path
from typing import Any

import click

from truthprof.cli.shared import load_selection, selection_options
from truthprof.errors import TruthprofError


@click.command()
@selection_options
@click.option("--format", type=click.Choice(["folded"]), default="folded", show_default=True, expose_value=False)
@click.option("-o", "--output", default="-", metavar="OUT", help="Where to write.  [default: stdout]")
def export(output: str, **selection: Any) -> None:
    """Write a recording in another tool's format."""
    from truthprof.formats import folded
    from truthprof.formats.tprof.schema import is_recording

    profile = load_selection(**selection)
    try:
        if is_recording(Path(output)):
            raise TruthprofError(f"{output} is a recording, and would be lost; choose another name with -o")
        with click.open_file(output, "w", encoding="utf-8") as out:
            folded.write(profile, selection["metric"], out)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TruthprofError(f"cannot write {output}: {error.strerror}") from None
