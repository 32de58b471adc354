"""Shows that a recording is under way."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_REDRAW_EVERY = 0.2


@contextlib.contextmanager
def sampling_progress(console: Console, title: str, duration: float | None) -> Iterator[Callable[[float, int], None]]:
    """Gives a function to call with the seconds and the samples so far."""
    message = f"Sampling {title}; Ctrl-C ends the recording."
    if not console.is_terminal:
        console.print(message)
    columns = (
        TextColumn(message),
        BarColumn(20),
        TextColumn("{task.completed:.0f} s, {task.fields[samples]:,} samples"),
    )
    # Without a thread of its own to redraw it, since the recorder forks and takes its signals in turn.
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=duration, samples=0)

        def show(seconds: float, samples: int) -> None:
            if seconds - bar.tasks[0].completed >= _REDRAW_EVERY:
                bar.update(task, completed=seconds, samples=samples, refresh=True)

        yield show
