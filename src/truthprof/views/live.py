"""The full-screen view of a recording that is still being made, or of a file."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple, Protocol

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import DataTable, Footer, Input, Static

from truthprof.errors import TruthprofError
from truthprof.model import transforms
from truthprof.model.profile import Profile
from truthprof.model.tally import Row, Tally
from truthprof.model.text import compiled, printable
from truthprof.model.vocabulary import Grouping
from truthprof.views.captions import captions
from truthprof.views.findings import find
from truthprof.views.summary import summarise
from truthprof.views.terminal import code_text, describe, summary_text
from truthprof.views.wording import amount, place, share

_RECENT = 10
_ROWS, _THREADS = 60, 50
#: Between redraws it waits this long at least, and this many times as long as the last one took.
_SHORTEST_WAIT, _REST = 0.5, 15
_GROUPINGS: list[Grouping | None] = [None, "line", "function", "label", "syscall"]


class Feed(Protocol):
    def read(self) -> Profile | None:
        """All that is known so far."""

    def save(self) -> str:
        """Says where to."""

    def output(self) -> str:
        """The end of what the program has printed."""

    def has_ended(self) -> bool: ...

    def interrupt(self) -> bool:
        """Passes Ctrl-C on to the program. False if the view should close instead."""


class _Step(NamedTuple):
    """One step down into the profile."""

    title: str
    narrow: Callable[[Profile], Profile]
    is_code: bool = False


_Entry = tuple[Sequence[Text], _Step | None]


class LiveView(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    #threads { height: auto; max-height: 25%; margin-bottom: 1; }
    #rows { height: 1fr; }
    #output { height: auto; max-height: 5; border-top: solid $foreground 30%; }
    #filter, #output { display: none; }
    """
    AUTO_FOCUS = "#rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("q", "quit", "Quit"),
        Binding("ctrl+c", "interrupt", show=False, priority=True),
        ("slash", "filter", "Filter"),
        ("escape", "ascend", "Back"),
        ("g", "group", "Group"),
        ("m", "metric", "Metric"),
        ("w", "window", "Window"),
        ("p", "pause", "Pause"),
        ("s", "save", "Save"),
    ]

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed
        self._profile: Profile | None = None
        self._steps: list[_Step] = []
        self._choices: dict[str, list[_Step | None]] = {}
        self._grouping = self._metric = 0
        self._recent_only = self._paused = False
        self._message, self._next_read = "", 0.0

    def compose(self) -> ComposeResult:
        yield Static("Waiting for the first samples.", id="summary", markup=False)
        yield DataTable(id="threads", cursor_type="row", show_header=False)
        yield DataTable(id="rows", cursor_type="row", show_header=False)
        yield Static(id="output", markup=False)
        yield Input(id="filter", placeholder="Only stacks with a matching function or file")
        yield Footer()

    def on_mount(self) -> None:
        self.set_interval(0.1, self._tick)

    def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        if step := self._choices[str(event.data_table.id)][event.cursor_row]:
            self._descend(step)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close_filter()
        try:
            pattern = compiled(event.value)
        except TruthprofError:
            pattern = re.compile(re.escape(event.value))
        if event.value:
            self._descend(_Step(f"/{event.value}", lambda profile: transforms.focus(profile, pattern)))

    def action_filter(self) -> None:
        box = self.query_one(Input)
        box.display, box.value = True, ""
        self.set_focus(box)

    def action_ascend(self) -> None:
        if self.query_one(Input).display:
            self._close_filter()
        else:
            del self._steps[-1:]
            self._draw()

    def action_group(self) -> None:
        self._grouping += 1
        self._draw()

    def action_metric(self) -> None:
        self._metric += 1
        self._draw()

    def action_window(self) -> None:
        self._recent_only = not self._recent_only
        self._draw()

    def action_pause(self) -> None:
        self._paused = not self._paused
        self._draw()

    def action_save(self) -> None:
        try:
            self._message = self._feed.save()
        except TruthprofError as error:
            self._message = str(error)
        self._draw()

    def action_interrupt(self) -> None:
        if not self._feed.interrupt():
            self.exit()

    def _close_filter(self) -> None:
        self.query_one(Input).display = False
        self.set_focus(self.query_one("#rows"))

    def _descend(self, step: _Step) -> None:
        self._steps.append(step)
        self._draw()
        self.set_focus(rows := self.query_one("#rows", DataTable))
        rows.move_cursor(row=0)

    def _tick(self) -> None:
        if self._feed.has_ended():
            self.exit()
        elif not self._paused and (began := time.monotonic()) >= self._next_read:
            if (profile := self._feed.read()) is not self._profile:
                self._profile = profile
                self._draw()
            if output := self._feed.output():
                pane = self.query_one("#output", Static)
                pane.display = True
                pane.update(Text("\n".join(map(printable, Text.from_ansi(output).plain.splitlines()[-4:]))))
            self._next_read = time.monotonic() + max(_SHORTEST_WAIT, _REST * (time.monotonic() - began))

    def _draw(self) -> None:
        if (profile := self._profile) is None:
            return
        profile = replace(profile, provenance=profile.provenance._replace(complete=None))
        if recent := self._recent_only and profile.known.timeline:
            profile = transforms.clip_time(profile, profile.elapsed - _RECENT, profile.elapsed)
        for step in self._steps:
            profile = step.narrow(profile)
        metrics = profile.telling_metrics() or [profile.default_metric]
        tally = Tally(profile, metrics[self._metric % len(metrics)], fold_idle=True)
        # Inside one line, the first screen would show that line alone.
        usual: Grouping | None = "line" if any(step.is_code for step in self._steps) else None
        grouping = _GROUPINGS[self._grouping % len(_GROUPINGS)] or usual
        status = [tally.metric, f"last {_RECENT} s" if recent else "whole run", f"by {grouping or 'finding'}"]
        status += ["paused"] * self._paused + [f"in {step.title}" for step in self._steps] + [self._message]
        line = Text(printable(" · ".join(filter(None, status))), "cyan")
        self.query_one("#summary", Static).update(Text("\n").join([summary_text(summarise(tally)), line, Text()]))
        self._fill("threads", [_entry(row, tally, "thread") for row in tally.rows("thread", _THREADS)])
        self._fill(
            "rows",
            [_entry(row, tally, grouping) for row in tally.rows(grouping, _ROWS)] if grouping else _findings(tally),
        )

    def _fill(self, name: str, entries: list[_Entry]) -> None:
        table = self.query_one(f"#{name}", DataTable)
        # The cursor stays with its row as the order changes.
        titles = [step and step.title for step in self._choices.get(name, [])][table.cursor_row :][:1] * bool(
            table.cursor_row
        )
        self._choices[name] = [step for _, step in entries]
        table.clear(columns=True)
        table.add_columns(*[""] * (len(entries[0][0]) if entries else 0))
        table.add_rows(cells for cells, _ in entries)
        table.move_cursor(row=next((row for row, (_, step) in enumerate(entries) if step and step.title in titles), 0))


def _findings(tally: Tally) -> list[_Entry]:
    return [
        (
            [
                Text(line.share, "bold" if line.rank else "dim"),
                Text("  " * (not line.rank) + line.doing, "yellow" if line.rank else "dim"),
                code_text(line.code),
            ],
            line.frame and _code_step(*line.frame.line_key),
        )
        for line in captions(find(tally, _ROWS // 3), tally.total)
    ]


def _entry(row: Row, tally: Tally, grouping: Grouping) -> _Entry:
    own = "" if row.thread or row.label else "self "
    cells = [
        Text(share(row.inclusive, tally.total), "bold"),
        Text(own + amount(row.self, tally.unit)),
        Text(describe(row)[0]),
    ]
    if thread := row.thread:
        return cells, _Step(describe(row)[0], lambda profile: transforms.only_thread(profile, thread))
    if label := row.label:
        return cells, _Step(row.function, lambda profile: transforms.select_labels(profile, dict([label])))
    if grouping in ("label", "syscall"):
        return cells, None
    return cells, _code_step(row.function, row.file, row.line if grouping == "line" else None)


def _code_step(function: str, file: str, line: int | None) -> _Step:
    def narrow(profile: Profile) -> Profile:
        return transforms.through(
            profile, lambda f: (f.function, f.file) == (function, file) and line in (None, f.line)
        )

    return _Step(f"{function} {place(file, line or 0)}".rstrip(), narrow, is_code=True)
