"""Valgrind's callgrind format: costs by line, and by pair of calling line and callee."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from truthprof.formats.draft import Draft, Metric, Numbering, check_metric_count
from truthprof.formats.outline import whole_numbers
from truthprof.formats.source import Source, Unreadable
from truthprof.formats.units import FINE_UNITS, parse_size
from truthprof.model.arrays import first_of_each, sum_by
from truthprof.model.callgraph import LACKING, CallGraph, calls_of
from truthprof.model.profile import Frame, Profile
from truthprof.model.stacks import NO_STACK, Tree
from truthprof.model.text import printable
from truthprof.model.vocabulary import Unit

NAME = "callgrind"

_HEADER = re.compile(r"(\w+):(.*)")
_NAMING = re.compile(r"(?:\((\d+)\) ?)?(.*)")
#: Which table of abbreviations each kind of name uses.
_TABLES = {"fn": "fn", "cfn": "fn", "jfn": "fn", "ob": "ob", "cob": "ob"} | dict.fromkeys(
    ["fl", "fi", "fe", "cfi", "cfl", "jfi"], "fl"
)
_UNKNOWN_FILE = "???"
#: Viewers add up the calls to a function that has any. So where it is also a root, that needs a call too.
_NO_CALLER = Frame("[no caller]")


def recognises(source: Source) -> bool:
    lines = source.first_lines
    return bool(lines and _HEADER.match(lines[0])) and any(line.startswith("events:") for line in lines)


def read(source: Source) -> Profile:
    reader = _Reader(Draft(source, NAME))
    for number, line in source.lines():
        try:
            reader.take(line.strip())
        except (ValueError, LookupError):
            raise Unreadable(f"line {number:,} makes no sense: {line.strip()[:60]!r}") from None
    return reader.profile()


def write(profile: Profile, metric: str) -> Iterator[bytes]:
    """Samples say nothing of how often a function was called, but a call must have a count. It is 1."""
    frames, unit = [*profile.frames, _NO_CALLER], profile.units[metric]  # NO_STACK is the index of the last.
    scale, unit_name = FINE_UNITS[unit]
    functions = first_of_each((frame.function, frame.file) for frame in profile.frames)
    leaves = np.append(profile.stacks.frame + 1, 0)[profile.samples.stack]
    own = whole_numbers(sum_by(leaves, profile.weights(metric), len(frames))[1:] * scale)
    tables: dict[str, Numbering[str]] = defaultdict(Numbering)

    def name(kind: str, text: str) -> str:
        table = tables[_TABLES[kind]]
        return f"{kind}=({table[text] + 1})" if text in table else f"{kind}=({table[text] + 1}) {printable(text)}"

    costs: dict[int, list[tuple[int, int | None, int]]] = defaultdict(list)
    for frame in np.flatnonzero(own).tolist():
        costs[int(functions[frame])].append((frames[frame].line, None, own[frame]))
    calls = calls_of(profile, metric, functions)
    called = {call.callee for call in calls if call.site != NO_STACK}
    for call in calls:
        if call.site != NO_STACK or call.callee in called:
            caller = NO_STACK if call.site == NO_STACK else int(functions[call.site])
            costs[caller].append((frames[call.site].line, call.callee, round(call.inclusive * scale)))

    event = re.sub(r"\W", "_", metric, flags=re.ASCII) + ("" if unit == "count" else f"_{unit_name}")
    lines = ["# callgrind format", "version: 1", "creator: truthprof", f"cmd: {printable(profile.title)}"]
    lines += ["positions: line", f"events: {event}", f"summary: {sum(own)}"]
    for function, entries in costs.items():
        lines += ["", name("fl", frames[function].file or _UNKNOWN_FILE), name("fn", frames[function].function or "?")]
        for line, callee, cost in entries:
            if callee is not None:
                target = frames[callee]
                lines += [name("cfi", target.file or _UNKNOWN_FILE), name("cfn", target.function or "?")]
                lines.append(f"calls=1 {target.first_line}")
            lines.append(f"{line} {cost}")
    yield "\n".join([*lines, "", f"totals: {sum(own)}", ""]).encode()


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._header: dict[str, str] = {}
        self._graphs: dict[str, CallGraph] = defaultdict(CallGraph)
        self._events: list[CallGraph] = []
        self._abbreviations: dict[tuple[str, str], str] = {}
        self._names: dict[str, str] = {}
        self._function: tuple[str, str] | None = None
        self._callee: tuple[str, str] | None = None
        #: The kinds of position that begin a cost line, and the latest of each.
        self._positions = {"line": 0}

    def take(self, line: str) -> None:
        if not line or line[0] == "#":
            return
        if line[0] in "0123456789+-*":
            self._take_cost(line.split())
            return
        kind, _, rest = line.partition("=")
        if kind in _TABLES:
            self._take_name(kind, rest)
        elif kind == "calls":
            file = self._names.pop("cfi", None) or self._names.get("fi", "")
            self._callee = self._identify(self._names["cfn"], file, self._names.pop("cob", self._names.get("ob", "")))
        elif kind not in ("jump", "jcnd"):
            self._take_header(line)

    def profile(self) -> Profile:
        if self._callee or (
            self._header.get("creator", "").startswith(("callgrind", "truthprof")) and "totals" not in self._header
        ):
            raise Unreadable("it is truncated")
        lacking, frames = self._draft.frames[LACKING], list(self._draft.frames)
        firsts = first_of_each(frame.function_key for frame in frames).tolist()
        functions: dict[Hashable, int] = {(frames[first].function, frames[first].file): first for first in firsts}
        tree, inclusive = Tree(), [graph.balance(functions, lacking) for graph in self._graphs.values()]
        unfolded = [graph.unfold(tree) for graph in self._graphs.values()]
        stacks = np.unique(np.concatenate([np.zeros(0, np.int64), *(ids for ids, _ in unfolded)]))
        metrics, stated = {}, {}
        for event, (ids, weights), totals in zip(self._graphs, unfolded, inclusive, strict=True):
            metric, size, unit = self._meaning(event)
            metrics[metric] = Metric(unit, sum_by(ids, weights * size, len(tree))[stacks])
            stated[metric] = {frame: total * size for frame, total in totals.items()}
        return replace(self._draft.finish(tree.stacks(), stacks, metrics, estimated=True), stated=stated)

    def _take_header(self, line: str) -> None:
        if not (found := _HEADER.match(line)):
            raise ValueError
        key, value = found[1], found[2].strip()
        self._header[key] = value
        if key == "events":
            self._events = [self._graphs[event] for event in value.split()]
            check_metric_count(len(self._graphs))
        elif key == "positions":
            self._positions = dict.fromkeys(value.split(), 0)

    def _take_name(self, kind: str, text: str) -> None:
        number, name = _NAMING.match(text.strip()).groups()  # type: ignore[union-attr]  # It matches anything.
        if number:
            key = _TABLES[kind], number
            name = self._abbreviations[key] = name or self._abbreviations[key]
        self._names[{"fe": "fi", "cfl": "cfi"}.get(kind, kind)] = name
        if kind in ("fl", "fn"):
            self._names["fi"] = self._names.get("fl", "")
        if kind == "fn":
            self._function = self._identify(name, self._names["fi"], self._names.get("ob", ""))

    def _identify(self, name: str, file: str, binary: str) -> tuple[str, str]:
        if self._header.get("creator") == "yappi":
            name = name.partition(f" {file}:")[0]
        return name, binary if file in ("", _UNKNOWN_FILE) else file

    def _take_cost(self, fields: list[str]) -> None:
        if not self._function or not len(self._positions) <= len(fields) <= len(self._positions) + len(self._events):
            raise ValueError
        for (kind, last), field in zip(self._positions.items(), fields, strict=False):
            self._positions[kind] = last if field == "*" else _number(field) + last * (field[0] in "+-")
        inlined = self._names["fi"] != self._names.get("fl", "")  # Then the line is in another file.
        frame = self._draft.frames[
            Frame(*self._function, line=0 if inlined else max(self._positions.get("line", 0), 0))
        ]
        for graph, field in zip(self._events, fields[len(self._positions) :], strict=False):
            if (cost := float(_number(field))) < 0:
                raise ValueError
            if self._callee:
                graph.add_call(self._function, frame, self._callee, cost)
            else:
                graph.add_own(self._function, frame, cost)
        self._callee = None

    def _meaning(self, event: str) -> tuple[str, float, Unit]:
        """Writers put the unit in the name: `wall_nanoseconds`, `Time_(10ns)`, or just `ns`."""
        if event == "Ticks" and self._header.get("creator") == "yappi":
            return "time", 1e-6, "seconds"
        name, _, ending = event.rpartition("_")
        if len(ending) > 1 and (size := parse_size(ending.strip("()"))):
            return name or ("time" if size[1] == "seconds" else "memory"), *size
        return event, 1, "count"


def _number(text: str) -> int:
    return int(text, 16 if "x" in text else 10)
