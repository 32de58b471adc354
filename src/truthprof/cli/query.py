import time
from pathlib import Path

import click

from truthprof.cli.fleet import moment, own_labels, store_option
from truthprof.cli.shared import FILE
from truthprof.errors import TruthprofError
from truthprof.views.console import next_step, open_console

_GROUPS_SHOWN = 20


@click.command()
@store_option
@click.option("--since", type=moment, metavar="WHEN", help="An age such as 1h, or a date and time.  [default: all]")
@click.option("--until", type=moment, metavar="WHEN", help="Likewise.  [default: now]")
@click.option(
    "--label", "labels", multiple=True, callback=own_labels, metavar="KEY=VALUE", help="Only with this label."
)
@click.option("--by", multiple=True, metavar="KEY", help="Keep apart by service, host, version or another label.")
@click.option("-o", "--output", type=FILE, metavar="FILE", help="The recording to write.  [default: fleet.tprof]")
def query(
    store: str | None,
    since: float | None,
    until: float | None,
    labels: dict[str, str],
    by: tuple[str, ...],
    output: Path | None,
) -> None:
    """Add up what agents have stored, into one recording."""
    from truthprof.fleet.question import Question
    from truthprof.fleet.stores import open_store
    from truthprof.formats.tprof.digests import write_digest
    from truthprof.model.tally import Tally
    from truthprof.record.output import Output
    from truthprof.views.groups import show_groups
    from truthprof.views.screen import show_first_screen

    question = Question(since or 0, until or time.time() + 86400, labels, list(dict.fromkeys(["service", *by])))
    if question.since >= question.until:
        raise click.UsageError("--since must be before --until")
    source, title = open_store(store), " ".join(["fleet", *(f"{key}={value}" for key, value in labels.items())])
    answer = source.ask(question)
    if not (digest := answer.digest(title)):
        limits = " in that time" * bool(since or until) + " with those labels" * bool(labels)
        raise TruthprofError(" ".join([f"{source.name} holds no samples{limits}", *answer.notes[:1]]))
    known = {key for labels in digest.label_sets for key in labels} | set(digest.process_keys)
    for key in set(by) - known:
        raise TruthprofError(f"no sample has the label {key}; the labels here are: {', '.join(sorted(known))}")
    destination = Output(output or Path("fleet.tprof"), replace=output is not None)
    try:
        write_digest(digest, destination.descriptor)
        destination.keep(True)
    except OSError as error:
        destination.discard()
        raise TruthprofError(f"cannot write {output or 'fleet.tprof'}: {error.strerror}") from None
    console, profile = open_console(), digest.profile()
    tally = Tally(profile, profile.default_metric, fold_idle=True)
    for key in by:
        show_groups(console, tally, key, _GROUPS_SHOWN)
    show_first_screen(console, tally, None, next_step(destination.path) if destination.path else None)
