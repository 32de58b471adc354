"""What the fleet's commands have in common."""

import re
import time

import click

from truthprof.cli.shared import label

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_MOST_LABELS, _LONGEST_LABEL = 20, 500

store_option = click.option(
    "--store",
    envvar="TRUTHPROF_STORE",
    metavar="STORE",
    help="A folder, or clickhouse://HOST/DATABASE.  [default: $TRUTHPROF_STORE, or ~/.local/state/truthprof/store]",
)


def span(text: str) -> float:
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw]?)", text.strip().lower())) or not float(found[1]):
        raise click.BadParameter(f"{text!r} is not a length of time, such as 90s, 15m, 1h or 7d")
    return float(found[1]) * _SECONDS[found[2] or "s"]


def moment(text: str) -> float:
    """In Unix seconds."""
    from datetime import datetime

    try:
        return time.time() - span(text)
    except click.BadParameter:
        pass
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{text!r} is neither an age, such as 1h, nor a time, such as 2027-01-05T14:30"
        ) from None


def own_labels(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for key, value in map(label, texts):
        if not key or len(key + value) > _LONGEST_LABEL:
            raise click.BadParameter(f"a label needs a key, and may have {_LONGEST_LABEL} characters")
        if labels.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given two values")
    if len(labels) > _MOST_LABELS:
        raise click.BadParameter(f"there may be {_MOST_LABELS} labels")
    return labels
