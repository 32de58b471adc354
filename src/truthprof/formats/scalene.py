"""Scalene's JSON. Its figures are for lines; each is shared out over the stacks that it saw end at that line."""

import re
from collections import defaultdict

import msgspec
import numpy as np

from truthprof.formats.draft import Draft, Metric, Paths
from truthprof.formats.source import Source
from truthprof.model.profile import Frame, Profile

NAME = "Scalene"

_STACK_FRAME = re.compile(r"(?P<file>.*) (?P<function>[^ ]+):(?P<line>\d{1,9});?")
_ESCAPED = re.compile(r"\\u00(26|3c|3e)")
#: A row takes as much memory as so many frames.
_ROW_IN_FRAMES = 20
#: Ways to reach a line: the callers' frames, the function's name, and the weight of that.
_Ways = list[tuple[list[int], str, float]]


class _Entry(msgspec.Struct):
    lineno: int
    #: The source of a line, or the name of a function.
    line: str
    n_cpu_percent_python: float = 0
    n_cpu_percent_c: float = 0
    n_sys_percent: float = 0
    n_malloc_mb: float = 0
    start_function_line: int = 0
    start_outermost_loop: int = 0


class _Module(msgspec.Struct):
    lines: list[_Entry]
    functions: list[_Entry] = []


class _Seen(msgspec.Struct):
    count: float
    #: A share of the CPU time. It says more than the count, since a sample that is put off stands for longer.
    cpu_samples: float | None = None


class _File(msgspec.Struct):
    elapsed_time_sec: float
    files: dict[str, _Module]
    stacks: list[tuple[list[str], _Seen]] = []


def recognises(source: Source) -> bool:
    return {"files", "elapsed_time_sec"} <= source.json_keys


def read(source: Source) -> Profile:
    file, draft, paths = source.json(_File), Draft(source, NAME), Paths(len(source.data))
    draft.elapsed = file.elapsed_time_sec
    texts = {(path, entry.lineno): entry.line for path, module in file.files.items() for entry in module.lines}

    def frame(function: str, path: str, line: int) -> int:
        return draft.frames[
            Frame(_unescape(function), path, _unescape(texts.get((path, line), "").rstrip()), line=line)
        ]

    ending_at: dict[tuple[str, int], _Ways] = defaultdict(list)
    for names, seen in file.stacks:
        parts = [(f["function"], f["file"], int(f["line"])) for f in map(_STACK_FRAME.fullmatch, names) if f]
        weight = seen.count if seen.cpu_samples is None else seen.cpu_samples
        if parts and weight > 0:
            ending_at[parts[-1][1:]].append(([frame(*part) for part in parts[:-1]], parts[-1][0], weight))

    rows: list[list[float]] = []
    for path, module in file.files.items():
        functions = {entry.lineno: entry.line for entry in module.functions}
        in_loop: dict[int, _Ways] = defaultdict(list)
        in_function: dict[int, _Ways] = defaultdict(list)
        for entry in {entry.lineno: entry for entry in module.lines}.values():
            in_loop[entry.start_outermost_loop or entry.lineno] += ending_at.get((path, entry.lineno), [])
            in_function[entry.start_function_line] += ending_at.get((path, entry.lineno), [])
        for entry in module.lines:
            cpu = (entry.n_cpu_percent_python + entry.n_cpu_percent_c) / 100 * draft.elapsed
            amounts = [cpu + entry.n_sys_percent / 100 * draft.elapsed, cpu, entry.n_malloc_mb * 2**20]
            if any(amounts):
                function = functions.get(entry.start_function_line, f"[line {entry.lineno}]")
                # Scalene spreads a loop's time over all its lines, wherever it saw the stacks end.
                ways = (
                    in_loop[entry.start_outermost_loop or entry.lineno]
                    or in_function[entry.start_function_line]
                    or [([], function, 1)]
                )
                paths.check_room_for(_ROW_IN_FRAMES * len(rows) + sum(len(callers) for callers, _, _ in ways))
                whole = sum(weight for _, _, weight in ways)
                for callers, name, weight in ways:
                    paths.add([*callers, frame(name, path, entry.lineno)])
                    rows.append([amount * weight / whole for amount in amounts])
    wall, on_cpu, memory = np.array(rows).reshape(-1, 3).T
    metrics = {"wall": Metric("seconds", wall), "cpu": Metric("seconds", on_cpu)}
    metrics |= {"memory": Metric("bytes", memory)} if memory.any() else {}
    return draft.finish(*paths.intern(), metrics, estimated=True)


def _unescape(text: str) -> str:
    """Scalene escapes `&`, `<` and `>` for its web page, on top of JSON's own escapes."""
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text)
