"""Folded stacks, as flame graph tools read them: `root;...;leaf weight`, one stack to a line."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from truthprof.formats.draft import ANY_THREAD, Draft, Metric, Numbering, Paths
from truthprof.formats.outline import Outline, whole_numbers
from truthprof.formats.source import Source, Unreadable
from truthprof.model.profile import Frame, Profile, Thread
from truthprof.model.text import printable

NAME = "folded stacks"

_ROW = re.compile(r"(?:^|\s)[-+]?\d[\d.,e+-]*$")
_TWO_WEIGHTS = re.compile(r"\S \d+ \d+$")
_LONGEST_NAME = 4096
_FRAME_SPELLINGS = [
    re.compile(r"(?P<function>.+?) \((?P<file>.*):(?P<line>-?\d{1,9})\)"),  # py-spy and truthprof
    re.compile(r"(?P<function>.+?) \((?P<file><.*>|.*\.(?:py\w?|so[.\d]*))(?P<line>)\)"),
    re.compile(r"(?P<file>.*[^:]):(?P<function>[^:]+):(?P<line>-?\d{1,9})"),  # Austin and CPython
]
#: What Austin, CPython and py-spy put before the frames, to say whose they are.
_OWNER = re.compile(
    r"P(?P<austin_pid>\d{1,20});T(?:\d+:)?(?P<austin_tid>[0-9a-f]{1,20})(?:;|$)"
    r"|tid:(?P<cpython_tid>\d{1,20})(?:;|$)"
    r'|(?=process \d+:"|thread \()(?:process (?P<pid>\d{1,20}):".*?"(?:;|$))*'
    r"(?:thread \((?P<tid>\d{1,20}|0x\w{1,16})\)(?:: (?P<name>[^;]*))?(?:;|$))?"
)


def recognises(source: Source) -> bool:
    lines = source.first_lines
    if source.json_keys:
        return False
    rows = sum(bool(_ROW.search(line[-40:])) for line in lines)
    if any("\0" in line for line in lines):  # Binary data, unless a sampler has read a name from torn memory.
        return rows > len(lines) / 2
    return rows > 0 or (len(lines) == 1 and ";" in lines[0])


def read(source: Source) -> Profile:
    if len(rows := source.first_lines[:100]) > 1 and all(_TWO_WEIGHTS.search(row[-40:]) for row in rows):
        raise Unreadable("each line ends in two numbers, as in a difference of two profiles")
    header, weights = _add_up_lines(source)
    draft, paths = Draft(source, NAME), Paths()
    frame_ids = Numbering[str](lambda text: draft.frames[_parse_frame(text)])
    owners = Numbering[str](lambda text: draft.threads[_parse_owner(text)])
    threads = []
    for text in weights:
        cut = owner.end() if (owner := _OWNER.match(text)) else 0
        threads.append(owners[text[:cut]])
        paths.add(map(frame_ids.__getitem__, text[cut:].split(";")) if len(text) > cut else ())
    values = np.array(list(weights.values()))
    from_cpython = all(owner.startswith("tid:") for owner in owners)
    del weights
    if "austin" in header:
        metrics = _austin_metrics(header.get("mode", "wall"), values)
    else:  # Nothing says whether the numbers are samples, microseconds or bytes.
        metrics = {"samples" if from_cpython else "count": Metric("count", values)}
    return draft.finish(*paths.intern(), metrics, thread=threads, observations=values if from_cpython else None)


def write(profile: Profile, metric: str) -> Iterator[bytes]:
    """Times are in microseconds."""
    outline = Outline(profile)
    weights = outline.profile.by_stack(outline.profile.weights(metric))
    names = [_spell(frame) for frame in outline.frames]
    for stack, weight in enumerate(whole_numbers(weights * (1e6 if profile.units[metric] == "seconds" else 1))):
        if weight:
            yield f"{';'.join(map(names.__getitem__, outline.path(stack)))} {weight}\n".encode()


def _add_up_lines(source: Source) -> tuple[dict[str, str], dict[str, Any]]:
    """The `# key: value` comments, and the weight of each distinct stack."""
    header: dict[str, str] = {}
    weights: dict[str, Any] = defaultdict(float)
    parse: Callable[[str], Any] = float
    for number, line in source.lines():
        parts = line.rsplit(None, 1)
        if not parts:
            continue
        if parts[0].lstrip().startswith("#") and not (";" in line and _ROW.search(parts[-1])):
            key, _, value = line.strip("# \n").partition(": ")
            header[key] = value
            parse = _austin_full if "austin" in header and header.get("mode") == "full" else float
            continue
        try:
            weight = parse(parts[-1])
        except ValueError:
            raise Unreadable(f"line {number:,} ends in {parts[-1][-40:]!r}, not in a plain number") from None
        if parts[-1].startswith("-") and header.get("mode") != "memory":
            raise Unreadable(f"line {number:,} has a negative weight, {parts[-1][:40]}")
        if parse is _austin_full or weight >= 0 or weight != weight:  # Austin writes freed memory as negative.
            weights[parts[0].lstrip() if len(parts) > 1 else ""] += weight
    return header, weights


def _austin_full(text: str) -> np.ndarray:
    time, idle, memory = map(float, text.split(","))
    return np.array([time, time * (not idle), max(memory, 0)])


def _austin_metrics(mode: str, values: np.ndarray) -> dict[str, Metric]:
    if mode == "memory":
        return {"memory": Metric("bytes", values)}
    if values.ndim == 2:
        wall, cpu, memory = values.T
        return {
            "wall": Metric("seconds", wall / 1e6),
            "cpu": Metric("seconds", cpu / 1e6),
            "memory": Metric("bytes", memory),
        }
    return {"cpu" if mode == "cpu" else "wall": Metric("seconds", values / 1e6)}


def _parse_owner(text: str) -> Thread:
    if not (found := _OWNER.match(text)):
        return ANY_THREAD
    tid = found["austin_tid"] or found["cpython_tid"] or found["tid"] or "0"
    pid = int(found["austin_pid"] or found["pid"] or 0)
    name = found["name"] or (f"thread {tid}" if tid != "0" else f"process {pid}")
    return Thread(pid, int(tid) if tid.isdecimal() else 0, name)


def _parse_frame(text: str) -> Frame:
    text = text.strip()
    for spelling in _FRAME_SPELLINGS if len(text) <= _LONGEST_NAME else []:
        if found := spelling.fullmatch(text):
            return Frame(found["function"], found["file"], line=max(int(found["line"] or 0), 0))
    return Frame(text)


def _spell(frame: Frame) -> str:
    text = f"{frame.function} ({frame.file}:{frame.line})" if frame.file or frame.line else frame.function
    return printable(text).replace(";", r"\x3b")
