"""Where the terminal views print."""

import io
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

#: A file has no edge to wrap at.
_WIDTH_OF_A_FILE = 200


def open_console(stderr: bool = False, file: IO[str] | None = None) -> "Console":
    from rich.console import Console

    plain = False if file else None
    console = Console(
        file=file, stderr=stderr, force_terminal=plain, force_jupyter=False, highlight=False, markup=False, emoji=False
    )
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_FILE
    return console


def as_text(show: Callable[["Console"], None]) -> str:
    text = io.StringIO()
    show(open_console(file=text))
    return text.getvalue().rstrip()


def next_step(recording: Path) -> str:
    here = Path.cwd()
    shown = recording.relative_to(here) if recording.is_relative_to(here) else recording
    return f"truthprof report {shlex.quote(str(shown))} --html"
