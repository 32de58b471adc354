"""The one model that every source makes and every view reads. Nothing in it is changed once made."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.model.activity import activity_of
from truthprof.model.arrays import Flags, Floats, Ids, constant, is_constant, joined, sum_by, taken
from truthprof.model.hash_tables import SampledTable
from truthprof.model.heap import Heap
from truthprof.model.stacks import NO_STACK, Stacks, look_up
from truthprof.model.traces import Trace
from truthprof.model.vocabulary import Cause, State, Unit

#: A sample taken more than this many seconds after its instant is late.
LATE = 200e-6
NO_JOB = NO_BLOCK = -1
CELLS = 16
LabelSet = Mapping[str, str]
_ACTIVITIES = np.array([activity_of(state, cause) for state in State for cause in Cause], np.int64)


class Frame(NamedTuple):
    function: str
    file: str = ""
    source: str = ""
    first_line: int = 0
    line: int = 0
    end_line: int = 0
    #: Offsets into the UTF-8 of the lines; -1 where unknown.
    column: int = -1
    end_column: int = -1

    @property
    def line_key(self) -> tuple[str, str, int]:
        return self.function, self.file, self.line

    @property
    def function_key(self) -> tuple[str, str, int]:
        return self.function, self.file, self.first_line


class Thread(NamedTuple):
    pid: int
    tid: int
    name: str


@dataclass(frozen=True)
class Samples:
    """Columns of equal length. A row is one observation of a thread, or a run of identical ones."""

    #: The stretch of the thread's life that the row stands for, in seconds from the start of the recording.
    start: Floats
    duration: Floats
    thread: Ids
    #: NO_STACK for a row that a filter left out. It is in no total, but intervals still know it was observed.
    stack: Ids
    state: Ids
    observations: Floats
    lateness: Floats
    #: The share of the row's weight that could really belong to any stack.
    doubt: Floats
    #: For an event, the probability with which it was sampled. It is 0 for an instant, which is one of countless.
    chance: Floats
    #: An index into the profile's `label_sets`, and one into its `jobs` or else NO_JOB.
    labels: Ids
    job: Ids
    cause: Ids
    #: For a wait for a lock or the GIL, the stack of one who held it then; else NO_STACK.
    holder: Ids
    #: Rows that lie in one callback of an event loop have the same number.
    step: Ids
    #: For an allocation, its block in the profile's `heap`; else NO_BLOCK.
    block: Ids
    #: Where only some of a process's time was watched: one of `CELLS`, and how much of the weight was left to that
    #: chance. Cells 2n and 2n + 1 would weigh the same but for it, so their difference shows what it can do.
    cell: Ids
    swing: Floats
    #: By metric, in its unit, and already scaled up: the sum over all rows is the estimate of the total.
    weights: Mapping[str, Floats]

    def __len__(self) -> int:
        return len(self.stack)

    def activities(self) -> Ids:
        found: Ids = _ACTIVITIES[self.state * len(Cause) + self.cause]
        return found

    def select(self, rows: Flags | Ids) -> "Samples":
        chosen = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
        columns = {name: taken(getattr(self, name), chosen) for name in _COLUMNS}
        return Samples(**columns, weights={metric: taken(values, chosen) for metric, values in self.weights.items()})

    @staticmethod
    def joined(*parts: "Samples") -> "Samples":
        """A part that lacks a metric weighs nothing in it."""
        columns = {name: joined([getattr(part, name) for part in parts]) for name in _COLUMNS}
        metrics = dict.fromkeys(metric for part in parts for metric in part.weights)
        weights = {name: joined([p.weights.get(name, constant(0.0, len(p))) for p in parts]) for name in metrics}
        return Samples(**columns, weights=weights)


_COLUMNS = [column.name for column in fields(Samples) if column.name != "weights"]
_USUAL = {
    "observations": 1.0,
    "lateness": 0.0,
    "doubt": 0.0,
    "chance": 0.0,
    "swing": 0.0,
    "job": NO_JOB,
    "block": NO_BLOCK,
    "holder": NO_STACK,
}


def rows_of(weights: Mapping[str, Floats], **columns: Any) -> Samples:
    """Each column that is not given has its usual value throughout."""
    count = len(columns["stack"])
    return Samples(**{name: constant(_USUAL.get(name, 0), count) for name in _COLUMNS} | columns, weights=weights)


class Jobs(NamedTuple):
    """Requests and tests, which the program timed itself."""

    start: Floats = np.zeros(0)
    duration: Floats = np.zeros(0)
    labels: Ids = np.zeros(0, np.int64)
    #: False for one that a filter left out.
    kept: Flags = np.zeros(0, bool)


class Resident(NamedTuple):
    """The resident bytes of all processes together, each from its time on."""

    time: Floats = np.zeros(0)
    size: Floats = np.zeros(0)


class Provenance(NamedTuple):
    """What the recording as a whole says about how far to trust it. None stands for unknown."""

    #: The capture mode or, for another tool's file, its format.
    capture: str
    pythons: tuple[str, ...] = ()
    #: How far the running samples, before any scaling, were from the kernel's CPU clock, as a fraction of it.
    kernel_gap: float | None = None
    #: The share of the program's time that sampling took.
    cost: float | None = None
    #: False if the recorder did not get to close the recording.
    complete: bool | None = None
    notes: tuple[str, ...] = ()
    #: How many recorded samples one of these may stand for, if the reader was asked for fewer.
    thinning: int = 1


class Known(NamedTuple):
    """What the source of a profile can say. The columns for anything else hold fillers, which no view may show."""

    #: Each sample's state and lateness. Without them there are no intervals.
    quality: bool = False
    sample_count: bool = False
    timeline: bool = False
    #: Whether call paths were seen whole, or were rebuilt from parts.
    paths: Literal["seen", "estimated"] = "seen"
    #: Whether rows are sums over many samples, and each thread stands for all that are named like it.
    pooled: bool = False


@dataclass(frozen=True)
class Profile:
    title: str
    #: Seconds that the recording covers; nan if unknown.
    elapsed: float
    frames: tuple[Frame, ...]
    stacks: Stacks
    threads: tuple[Thread, ...]
    samples: Samples
    #: By metric. The first is the one to show by default.
    units: Mapping[str, Unit]
    provenance: Provenance
    known: Known
    #: By metric and its first frame, a function's inclusive weight as the source states it. Estimated paths cannot
    #: give it where calls form cycles. It holds only while every sample keeps its stack.
    stated: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    #: The first is empty.
    label_sets: tuple[LabelSet, ...] = ({},)
    jobs: Jobs = field(default_factory=Jobs)
    #: By file, its CRC-32 when it was recorded, or its text if it was never on disk.
    sources: Mapping[str, int | str] = field(default_factory=dict)
    #: The time at which `elapsed` begins. It is above zero once a later part has been selected.
    origin: float = 0.0
    resident: Resident = field(default_factory=Resident)
    #: The metrics that only some of the samples count towards. Their totals are estimates too.
    partial: frozenset[str] = frozenset()
    #: The metrics whose events were each sampled by themselves, and the mean weight from one sample to the next.
    #: That is 0 for one that is exact.
    gaps: Mapping[str, float] = field(default_factory=dict)
    #: Whether a stack only says who called its last function. What a function calls is then no part of its own count.
    counted: bool = False
    heap: Heap = field(default_factory=Heap)
    #: These are of the whole recording, whatever the filters.
    tables: tuple[SampledTable, ...] = ()
    traces: tuple[Trace, ...] = ()

    @property
    def default_metric(self) -> str:
        return next(iter(self.units))

    def weights(self, metric: str) -> Floats:
        """Each row's weight; zero for those left out."""
        if metric not in self.units:
            raise TruthprofError(f"this profile has no {metric} metric, only {', '.join(self.units)}")
        return np.where(self.samples.stack >= 0, self.samples.weights[metric], 0.0)

    def has(self, metric: str) -> bool:
        """Whether any row weighs in it, even one that was left out."""
        weights = self.samples.weights.get(metric)
        return weights is not None and bool(weights[0] if is_constant(weights) else weights.any())

    def telling_metrics(self) -> list[str]:
        """Those that have any weight, and are not just another's over again."""
        contended = self.has("lock-blame") or self.has("gil-blame")
        return [
            name for name in self.units if self.has(name) and self.total(name) > 0 and (name != "blame" or contended)
        ]

    def population(self, metric: str) -> Floats:
        """The weights of all that was observed. A row that might have counted weighs as if it did."""
        weights = self.samples.weights[metric]
        if metric not in self.partial or not weights.any():
            return weights
        wall = self.samples.weights["wall"]
        scale = 1 if self.units[metric] == "seconds" else weights[weights > 0].mean() * len(wall) / (wall.sum() or 1)
        return np.where(weights > 0, weights, wall * scale)

    def peak_resident(self) -> float | None:
        time, size = self.resident
        within = (time <= self.origin + self.elapsed) & (np.append(time[1:], np.inf) > self.origin)[: len(time)]
        return float(size[within].max()) if within.any() else None

    def total(self, metric: str) -> float:
        return float(self.weights(metric).sum())

    def by_stack(self, values: Floats) -> Floats:
        """Adds a value of each row up by the row's own stack."""
        return sum_by(self.samples.stack + 1, values, len(self.stacks) + 1)[1:]

    def lifetimes(self) -> Floats:
        """Seconds by thread. A row that nothing observed lies over the others, and does not count."""
        return sum_by(self.samples.thread, self.samples.duration * (self.samples.observations > 0), len(self.threads))

    def with_stack_ids(self, stack: Ids) -> "Profile":
        return replace(self, samples=replace(self.samples, stack=stack), stated={})

    def on_tree(self, stacks: Stacks, new_ids: Ids) -> "Profile":
        """`new_ids` gives each of its stacks' place in the other tree."""
        stack, holder = look_up(new_ids, self.samples.stack), look_up(new_ids, self.samples.holder)
        return replace(self, stacks=stacks, samples=replace(self.samples, stack=stack, holder=holder), stated={})
