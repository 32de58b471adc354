"""The text that `perf script` prints, for any event: clocks, hardware counters, tracepoints and processor traces."""

import re
from array import array

import numpy as np

from truthprof.formats.draft import Draft, Metric, Numbering, Paths, check_metric_count
from truthprof.formats.source import Source, Unreadable
from truthprof.model.profile import Frame, Profile, Thread

NAME = "perf script"

_SAMPLE = re.compile(
    r"(?P<command>\S.{0,63}?) ++(?:(?P<pid>-?\d{1,10})/)?(?P<tid>-?\d{1,10}) ++(?:\[\d+\] ++)?"
    r"(?P<time>\d{1,12}\.\d+):(?: ++(?P<period>\d{1,20})(?= |$))?(?: ++(?P<event>\S+):(?= |$))?(?P<rest>.*)"
)
_FRAME = re.compile(r"[0-9a-f]+ ++(?P<symbol>.*?)(?:\+0x[0-9a-f]+)?(?: \((?P<binary>[^()]*(?:\(deleted\))?)\))?")
#: What `python -X perf` names the trampoline of a Python function.
_PYTHON = re.compile(r"py::(?P<function>[^:]*):(?P<file>.*)")
_SOURCE_LINE = re.compile(r".*:(?P<line>\d{1,9})(?: \(inlined\))?|.+\[[0-9a-f]+\]")
_MODIFIERS = re.compile(r":[ukhpPGHSDIWeb]+$")
_CLOCKS = ("cpu-clock", "task-clock")
_LONGEST_LINE = 1 << 16


def recognises(source: Source) -> bool:
    return any(_SAMPLE.match(line) for line in source.first_lines[:1])


def read(source: Source) -> Profile:
    reader = _Reader(Draft(source, NAME))
    for number, line in source.lines():
        if not reader.take(line.strip()):
            raise Unreadable(f"line {number:,} is neither a sample nor a frame: {line.strip()[:60]!r}")
    return reader.profile()


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._paths = draft, Paths()
        self._frame_of: dict[str, Frame] = {}
        #: Each event's name, and whether its samples have periods.
        self._events: Numbering[tuple[str, bool]] = Numbering()
        #: Four for each sample: its thread, time, event and period.
        self._figures = array("d")
        self._chain: list[Frame] = []
        #: The frame on the sample's own line, which is all there is without a call chain.
        self._leaf: list[Frame] = []

    def take(self, line: str) -> bool:
        if frame := self._frame_of.get(line):
            self._chain.append(frame)
        elif sample := _SAMPLE.match(line):
            self._begin(sample)
        elif not line or line.startswith("#"):
            pass
        elif frame := _parse_frame(line):
            self._chain.append(frame)
            self._frame_of[line] = frame
        elif (place := _SOURCE_LINE.fullmatch(line)) and (frames := self._chain or self._leaf):
            if int(place["line"] or 0) and not frames[-1].file.endswith(".py"):
                frames[-1] = frames[-1]._replace(file=line.rpartition(":")[0], line=int(place["line"]))
        else:
            return False
        return True

    def profile(self) -> Profile:
        self._end()
        thread, time, event, period = np.frombuffer(self._figures).reshape(-1, 4).T
        metrics: dict[str, Metric] = {}
        for (name, has_period), number in self._events.items():
            if name in _CLOCKS and has_period:
                metrics[name if "cpu" in metrics else "cpu"] = Metric("seconds", period * (event == number) / 1e9)
            else:
                metrics[name] = Metric("count", period * (event == number))
        clocks = [number for (name, has_period), number in self._events.items() if name in _CLOCKS and has_period]
        when = time - time.min(), np.where(np.isin(event, clocks), period / 1e9, 1e-9)
        return self._draft.finish(*self._paths.intern(), metrics, thread=thread, when=when, observations=1)

    def _begin(self, sample: re.Match[str]) -> None:
        self._end()
        name, rest = sample["event"] or "samples", sample["rest"].partition("=>")[0].strip()
        if name.startswith("PERF_RECORD") or rest.startswith("PERF_RECORD"):
            return
        # Modifiers stay where they are all that tells two events apart, as with cycles:u and cycles:k.
        plain = _MODIFIERS.sub("", name)
        event = self._events[plain if plain in _CLOCKS else name, bool(sample["period"])]
        check_metric_count(len(self._events))
        thread = Thread(max(int(sample["pid"] or 0), 0), max(int(sample["tid"]), 0), sample["command"])
        self._figures.extend([self._draft.threads[thread], float(sample["time"]), event, int(sample["period"] or 1)])
        self._leaf = [frame] if rest.endswith(")") and (frame := _parse_frame(rest)) else []

    def _end(self) -> None:
        if len(self._paths.ends) < len(self._figures) // 4:
            self._paths.add(map(self._draft.frames.__getitem__, reversed(self._chain or self._leaf)))
        self._chain, self._leaf = [], []


def _parse_frame(text: str) -> Frame | None:
    if len(text) > _LONGEST_LINE or not (found := _FRAME.fullmatch(text)):
        return None
    if python := _PYTHON.fullmatch(found["symbol"]):
        return Frame(python["function"], python["file"])
    return Frame(found["symbol"], found["binary"] or "")
