"""A metric by the values of one label."""

from rich.console import Console
from rich.text import Text

from truthprof.model.tally import Tally
from truthprof.model.text import printable
from truthprof.views.terminal import show_grid
from truthprof.views.wording import amount, share


def show_groups(console: Console, tally: Tally, key: str, limit: int) -> None:
    rows = tally.label_rows(key, None)
    lines = [[Text(heading, "dim") for heading in (tally.metric, "share", printable(key))]]
    lines += [
        [Text(amount(row.self, tally.unit)), Text(share(row.inclusive, tally.total)), Text(printable(row.function))]
        for row in rows[:limit]
    ]
    show_grid(console, lines + [[Text(), Text(), Text(f"and {len(rows) - limit:,} more", "dim")]] * (len(rows) > limit))
    console.print()
