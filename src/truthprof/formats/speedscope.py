"""speedscope's JSON, both sampled and evented. Each of a file's profiles is a thread."""

import contextlib
import re
from collections.abc import Iterator
from typing import Literal

import msgspec
import numpy as np

from truthprof.formats.draft import Draft, Metric, Numbering, Paths
from truthprof.formats.outline import Outline
from truthprof.formats.source import Source, Unreadable
from truthprof.formats.units import size_or_count
from truthprof.model.profile import Frame, Profile, Thread
from truthprof.model.stacks import NO_STACK, Stacks, Tree
from truthprof.model.text import well_formed
from truthprof.model.vocabulary import Unit

NAME = "speedscope"

_THREAD = re.compile(r'(?:Process (\d{1,20}) )?Thread (\d{1,20}) "(.*)"', re.DOTALL)
_METRICS: dict[Unit, str] = {"seconds": "time", "bytes": "memory", "count": "count"}


class _Frame(msgspec.Struct):
    name: str
    file: str | None = None
    line: int | None = None


class _Shared(msgspec.Struct):
    frames: list[_Frame]


class _Event(msgspec.Struct, gc=False):
    type: Literal["O", "C"]
    at: float
    frame: int


class _Profile(msgspec.Struct):
    type: Literal["sampled", "evented"]
    unit: str
    name: str = ""
    events: list[_Event] = []
    samples: list[msgspec.Raw] = []
    weights: list[float] = []


class _File(msgspec.Struct):
    shared: _Shared
    profiles: list[_Profile]
    #: Ours: which clock the times are from.
    metric: str = ""


def recognises(source: Source) -> bool:
    return {"shared", "profiles"} <= source.json_keys


def read(source: Source) -> Profile:
    file, draft = source.json(_File), Draft(source, NAME)
    frames = {
        index: draft.frames[Frame(frame.name, frame.file or "", line=max(frame.line or 0, 0))]
        for index, frame in enumerate(file.shared.frames)
        if frame.name != "[self]"  # pyinstrument's name for its parent's own time.
    }
    paths, tree = Paths(), Tree()

    def frames_of(indexes: list[int]) -> list[int]:
        with contextlib.suppress(KeyError):
            return list(map(frames.__getitem__, indexes))
        if not 0 <= min(indexes) <= max(indexes) < len(file.shared.frames):
            raise Unreadable("a stack names a frame that the file lacks")
        return [frames[index] for index in indexes if index in frames]

    decode = msgspec.json.Decoder(list[int]).decode
    path_ids = Numbering[bytes](lambda text: paths.add(frames_of(decode(text))))
    #: A row is a stack or a path, whether it is a path, a thread, a start, a weight and a unit.
    parts = [np.zeros((6, 0))]
    units: Numbering[Unit] = Numbering()
    for profile in file.profiles:
        size, unit = size_or_count(profile.unit)
        if sampled := profile.type == "sampled":
            if len(profile.samples) != len(profile.weights):
                raise Unreadable("a profile's samples and weights differ in number")
            try:
                stacks = [path_ids[bytes(sample)] for sample in profile.samples]
            except msgspec.DecodeError as error:
                raise Unreadable(f"a sample is not a list of frames: {error}") from None
            starts, weights = np.zeros(len(stacks)), np.array(profile.weights)
        else:
            stacks = _replay(profile.events, tree, {e: frames_of([e]) for e in {e.frame for e in profile.events}})
            times = np.array([event.at for event in profile.events])
            starts, weights = times, np.diff(times, append=times[-1:]) * (np.array(stacks) != NO_STACK)
        thread = draft.threads[_parse_thread(profile.name, len(draft.threads))]
        parts.append(np.array(np.broadcast_arrays(stacks, sampled, thread, starts * size, weights * size, units[unit])))

    rows = np.concatenate(parts, axis=1)
    stack, is_path, thread_ids, start, weight, unit_ids = rows[:, rows[4] != 0]
    all_stacks, ids = _both_in_one(*paths.intern(), tree, stack.astype(np.int64), is_path > 0)
    metrics = {
        file.metric if file.metric and len(units) == 1 else _METRICS[unit]: Metric(unit, weight * (unit_ids == number))
        for unit, number in units.items()
    }
    timed = list(units) == ["seconds"] and len(start) > 0 and not is_path.any()
    when = (start - start.min(), weight) if timed else None
    return draft.finish(all_stacks, ids, metrics, thread=thread_ids, when=when)


def write(profile: Profile, metric: str) -> Iterator[bytes]:
    outline, unit = Outline(profile), profile.units[metric]
    frame_ids: Numbering[int] = Numbering()
    paths: dict[int, msgspec.Raw] = {}
    profiles = []
    for track in outline.tracks(metric):
        for stack in set(track.stack.tolist()) - paths.keys():
            paths[stack] = msgspec.Raw(msgspec.json.encode([frame_ids[frame] for frame in outline.path(stack)]))
        pid, tid, name = track.thread
        profiles.append(
            {
                "type": "sampled",
                "name": well_formed(f'Process {pid} Thread {tid} "{name}"' if tid else name),
                "unit": "none" if unit == "count" else unit,
                "startValue": 0,
                "endValue": float(track.weight.sum()),
                "samples": [paths[stack] for stack in track.stack.tolist()],
                "weights": track.weight.tolist(),
            }
        )
    frames = [
        {"name": well_formed(frame.function), "file": well_formed(frame.file), "line": frame.line}
        for frame in map(outline.frames.__getitem__, frame_ids)
    ]
    yield msgspec.json.encode(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "name": well_formed(profile.title),
            "exporter": "truthprof",
            "metric": well_formed(metric),
            "shared": {"frames": [{key: value for key, value in f.items() if value or key == "name"} for f in frames]},
            "profiles": profiles,
        }
    )


def _replay(events: list[_Event], tree: Tree, frames: dict[int, list[int]]) -> list[int]:
    """The stack after each event."""
    stacks, opened = [], [(NO_STACK, -1)]
    for event in events:
        if event.type == "O":
            stack = opened[-1][0]
            for frame in frames[event.frame]:
                stack = tree.child(stack, frame)
            opened.append((stack, event.frame))
        elif opened.pop()[1] != event.frame:
            raise Unreadable(f"the event at {event.at} closes a frame that is not the innermost")
        stacks.append(opened[-1][0])
    if len(opened) > 1:
        raise Unreadable("a frame is opened and never closed")
    return stacks


def _both_in_one(
    stacks: Stacks, path_stacks: np.ndarray, tree: Tree, rows: np.ndarray, is_path: np.ndarray
) -> tuple[Stacks, np.ndarray]:
    """Rows name either a path, which `path_stacks` finds in `stacks`, or a stack of `tree`."""
    if len(tree):
        moved = [NO_STACK] * (len(stacks) + 1)
        for stack, (parent, frame) in enumerate(zip(stacks.parent.tolist(), stacks.frame.tolist(), strict=True)):
            moved[stack] = tree.child(moved[parent], frame)
        stacks, path_stacks = tree.stacks(), np.array(moved)[path_stacks]
    paths = rows[is_path]
    found = path_stacks[paths]
    rows[is_path] = found
    return stacks, rows


def _parse_thread(name: str, number: int) -> Thread:
    if found := _THREAD.fullmatch(name):
        return Thread(int(found[1] or 0), int(found[2]), found[3])
    return Thread(0, 0, name or f"profile {number + 1}")
