"""The Firefox Profiler's processed format, version 47. The profiler upgrades older versions as it loads them."""

from collections.abc import Iterator
from typing import Any

import msgspec

from truthprof.formats.draft import Numbering
from truthprof.formats.outline import Outline, Track
from truthprof.model.origin import Origin, origin_of_frame
from truthprof.model.profile import Profile
from truthprof.model.stacks import NO_STACK
from truthprof.model.text import well_formed
from truthprof.model.vocabulary import Unit

_WEIGHTS: dict[Unit, tuple[str, int]] = {
    "seconds": ("tracing-ms", 1000),
    "bytes": ("bytes", 1),
    "count": ("samples", 1),
}
_CATEGORIES = {
    Origin.RUNTIME: ("Python", "grey"),
    Origin.LIBRARY: ("Libraries", "blue"),
    Origin.OWN: ("Your code", "yellow"),
}


def write(profile: Profile, metric: str) -> Iterator[bytes]:
    outline = Outline(profile)
    meta = {
        "version": 27,
        "preprocessedProfileVersion": 47,
        "product": well_formed(profile.title),
        "interval": 1,
        "startTime": 0,
        "processType": 0,
        "stackwalk": 0,
        "symbolicated": True,
        "usesOnlyOneStackType": True,
        "markerSchema": [],
        "categories": [
            {"name": name, "color": color, "subcategories": ["Other"]} for name, color in _CATEGORIES.values()
        ],
    }
    threads = [_thread(outline, track, profile.units[metric], n) for n, track in enumerate(outline.tracks(metric), 1)]
    yield msgspec.json.encode({"meta": meta, "libs": [], "pages": [], "threads": threads})


def _thread(outline: Outline, track: Track, unit: Unit, number: int) -> dict[str, Any]:
    tree = outline.profile.stacks
    used = {NO_STACK}
    for stack in set(track.stack.tolist()):
        while stack not in used:
            used.add(stack)
            stack = int(tree.parent[stack])
    stacks = sorted(used)[1:]
    stack_ids: dict[int, int | None] = {NO_STACK: None} | {stack: index for index, stack in enumerate(stacks)}
    frame_ids, function_ids, strings = Numbering[int](), Numbering[tuple[str, str, int]](), Numbering[str]()
    stack_frames = [frame_ids[frame] for frame in tree.frame[stacks].tolist()]
    frames = [outline.frames[frame] for frame in frame_ids]
    categories = [int(origin_of_frame(frame)) for frame in frames]
    functions = [function_ids[frame.function_key] for frame in frames]
    weight_type, scale = _WEIGHTS[unit]
    pid, tid, name = track.thread
    return {
        "name": well_formed(name),
        "pid": str(pid),
        "tid": tid or number,
        "isMainThread": pid == tid,
        "processType": "default",
        "processStartupTime": 0,
        "processShutdownTime": None,
        "registerTime": 0,
        "unregisterTime": None,
        "pausedRanges": [],
        "samples": _table(
            stack=[stack_ids[stack] for stack in track.stack.tolist()],
            time=(track.start * scale).tolist(),
            weight=(track.weight * scale).tolist(),
        )
        | {"weightType": weight_type},
        "stackTable": _table(
            frame=stack_frames,
            prefix=[stack_ids[parent] for parent in tree.parent[stacks].tolist()],
            category=[categories[frame] for frame in stack_frames],
            subcategory=0,
        ),
        "frameTable": _table(
            func=functions,
            category=categories,
            line=[frame.line or None for frame in frames],
            address=-1,
            **dict.fromkeys(["inlineDepth", "subcategory", "innerWindowID"], 0),
            **dict.fromkeys(["nativeSymbol", "implementation", "column"]),
        ),
        "funcTable": _table(
            name=[strings[function] for function, _, _ in function_ids],
            fileName=[strings[file] if file else None for _, file, _ in function_ids],
            lineNumber=[line or None for _, _, line in function_ids],
            columnNumber=None,
            isJS=False,
            relevantForJS=False,
            resource=-1,
        ),
        "markers": _table(data=[], name=[], startTime=[], endTime=[], phase=[], category=[]),
        "resourceTable": _table(lib=[], name=[], host=[], type=[]),
        "nativeSymbols": _table(libIndex=[], address=[], name=[], functionSize=[]),
        "stringArray": [well_formed(text) for text in strings],
    }


def _table(**columns: Any) -> dict[str, Any]:
    """The first column is a list. Any other may be one value for all rows."""
    length = len(next(iter(columns.values())))
    return {name: c if isinstance(c, list) else [c] * length for name, c in columns.items()} | {"length": length}
