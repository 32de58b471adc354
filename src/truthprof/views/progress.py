"""Shows that a recording or an experiment is under way."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from truthprof.model.text import printable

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


@contextlib.contextmanager
def task_progress(console: Console) -> Iterator[Callable[[str, str, float], None]]:
    """Gives a function to call with a task, its next step, and the share of it that is done."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[step]}", markup=False),
    )
    # It redraws only between steps, so as not to disturb what is being measured.
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        task, printed = bar.add_task("", total=1, step=""), ("", 0)

        def show(name: str, step: str, done: float) -> None:
            nonlocal printed
            bar.update(task, description=printable(name), step=printable(step), completed=done, refresh=True)
            if not console.is_terminal and printed != (printed := (name, int(done * 10))):
                console.print(printable(f"{name}: {done:.0%} {step}").rstrip())

        yield show
