"""The Trace Event format, which Perfetto and Chrome's developer tools show as a flame chart for each thread."""

from collections.abc import Iterator
from typing import Any

import msgspec

from truthprof.formats.outline import Outline, Track, require_seconds
from truthprof.model.arrays import first_of_each
from truthprof.model.profile import Profile
from truthprof.model.text import well_formed


def write(profile: Profile, metric: str) -> Iterator[bytes]:
    require_seconds(profile, metric, "a Chrome trace")
    outline = Outline(profile)
    functions = first_of_each(frame.function_key for frame in outline.frames).tolist()
    labels = [
        {"name": well_formed(frame.function), "args": {"file": well_formed(frame.file), "line": frame.first_line}}
        for frame in outline.frames
    ]
    yield b'{"displayTimeUnit":"ms","traceEvents":['
    for number, track in enumerate(outline.tracks(metric)):
        owner = {"pid": track.thread.pid or 1, "tid": track.thread.tid or number + 1}
        events: list[dict[str, Any]] = [
            {"ph": "M", "cat": "__metadata", "ts": 0, "name": kind, "args": {"name": well_formed(name)}, **owner}
            for kind, name in [("process_name", profile.title), ("thread_name", track.thread.name)]
        ]
        for function, start, end in _spans(outline, track, functions):
            events.append({"ph": "X", "cat": "python", "ts": start, "dur": end - start, **owner, **labels[function]})
        yield b"," * bool(number) + msgspec.json.encode(events)[1:-1]
    yield b"]}\n"


def _spans(outline: Outline, track: Track, functions: list[int]) -> list[list[int]]:
    """A function, a start and an end in microseconds, for each unbroken stay on the stack. Callers come first."""
    spans: list[list[int]] = []
    open_spans: list[list[int]] = []
    paths = {stack: [functions[frame] for frame in outline.path(stack)] for stack in set(track.stack.tolist())}
    starts, ends = (map(round, (times * 1e6).tolist()) for times in (track.start, track.start + track.weight))
    reached = 0
    for stack, start, end in zip(track.stack.tolist(), starts, ends, strict=True):
        if end <= (start := max(start, reached)):
            continue
        path, kept = paths[stack], 0
        for span, function in zip(open_spans if start <= reached + 1 else [], path, strict=False):
            if span[0] != function:
                break
            span[2], kept = end, kept + 1
        fresh = [[function, start, end] for function in path[kept:]]
        open_spans[kept:] = fresh
        spans += fresh
        reached = end
    return spans
