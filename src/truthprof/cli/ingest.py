from pathlib import Path

import click

from truthprof.cli.fleet import own_labels, store_option
from truthprof.cli.shared import FILE, complain
from truthprof.errors import TruthprofError


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@store_option
@click.option("--label", "labels", multiple=True, callback=own_labels, metavar="KEY=VALUE", help="Label all of them.")
def ingest(files: tuple[Path, ...], store: str | None, labels: dict[str, str]) -> None:
    """Add recordings, or folders of them, to a store. One that is there already counts once."""
    from truthprof.fleet.destination import Unavailable
    from truthprof.fleet.folder import Folder
    from truthprof.fleet.ingestion import window_from
    from truthprof.fleet.stores import open_store
    from truthprof.views.wording import plural

    destination, added = open_store(store), 0
    if isinstance(destination, Folder):
        destination.create()
    paths = [path for file in files for path in (sorted(file.glob("*.tprof")) if file.is_dir() else []) or [file]]
    for path in paths:
        try:
            destination.deliver(window_from(path, labels))
            added += 1
        except Unavailable:
            raise
        except TruthprofError as error:
            complain(str(error) if str(path) in str(error) else f"{path}: {error}")
    complain(f"added {plural(added, 'recording')} to {destination.name}")
    if added < len(paths):
        raise SystemExit(1)
