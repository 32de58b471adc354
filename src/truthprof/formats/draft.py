"""What every reader of another tool's format does to make a profile."""

import math
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from truthprof.formats.source import Source, Unreadable
from truthprof.formats.units import FINE_UNITS
from truthprof.model.arrays import Floats, Ids
from truthprof.model.profile import Frame, Known, Profile, Provenance, Thread, rows_of
from truthprof.model.stacks import NO_STACK, Stacks
from truthprof.model.vocabulary import Unit

MAX_DEPTH = 250_000
MAX_STACKS = 50_000_000
MAX_METRICS = 64
ANY_THREAD = Thread(0, 0, "[all threads]")
_NO_FRAMES = Frame("[no stack]")
_LARGEST = 2**62
_FRAMES_FOR_ANY_FILE, _FRAMES_PER_BYTE, _MOST_FRAMES = 10_000_000, 32, 500_000_000

Key = TypeVar("Key", bound=Hashable)


class Numbering(dict[Key, int]):
    """Gives each new key the next number, or the one that `number` finds for it."""

    def __init__(self, number: Callable[[Key], int] | None = None) -> None:
        super().__init__()
        self._number = number

    def __missing__(self, key: Key) -> int:
        self[key] = number = self._number(key) if self._number else len(self)
        return number


class Paths:
    """Whole stacks, each root first. They are interned together, which is far quicker than a frame at a time."""

    def __init__(self, file_size: float = math.inf) -> None:
        """A format whose paths refer to shared parts gives its file's size. A small file could stand for vast ones."""
        self.frames, self.ends = array("i"), array("q")
        self._most_frames = min(_FRAMES_FOR_ANY_FILE + _FRAMES_PER_BYTE * file_size, _MOST_FRAMES)

    def check_room_for(self, frames: int) -> None:
        if len(self.frames) + frames > self._most_frames:
            raise Unreadable(f"its stacks hold more than {self._most_frames:,} frames, the limit for its size")

    def add(self, frames: Iterable[int]) -> int:
        self.frames.extend(frames)
        self.ends.append(len(self.frames))
        return len(self.ends) - 1

    def add_leaf_first(self, frames: NDArray[np.intc], ends: Ids) -> None:
        """Many paths, one after another, and the place where each ends."""
        lengths = np.diff(ends, prepend=0)
        mirrored = np.repeat(2 * ends - lengths - 1, lengths) - np.arange(len(frames))
        self.ends.frombytes((ends + len(self.frames)).tobytes())
        self.frames.frombytes(frames[mirrored].tobytes())

    def intern(self) -> tuple[Stacks, Ids]:
        """The tree, and each path's stack in it. The paths are used up."""
        frames, ends = np.frombuffer(self.frames, np.intc), np.frombuffer(self.ends, np.int64)
        self.frames = array("i")
        lengths = np.diff(ends, prepend=0)
        if lengths.max(initial=0) > MAX_DEPTH:
            raise Unreadable(f"a stack is deeper than the limit of {MAX_DEPTH:,} frames")
        deepest_first = np.argsort(-lengths, kind="stable")
        starts, width = (ends - lengths)[deepest_first], int(frames.max(initial=0)) + 1
        stack = np.full(len(ends), NO_STACK, np.int64)
        levels, size = [stack[:0]], 0
        for depth, alive in enumerate((len(ends) - np.cumsum(np.bincount(lengths)))[:-1].tolist()):
            keys, inverse = np.unique(stack[:alive] * width + frames[starts[:alive] + depth], return_inverse=True)
            stack[:alive] = size + inverse
            levels.append(keys)
            if (size := size + len(keys)) > MAX_STACKS:
                raise Unreadable(f"its call tree has more than the limit of {MAX_STACKS:,} nodes")
        del frames
        keys = np.concatenate(levels)
        del levels
        ids = np.empty_like(stack)
        ids[deepest_first] = stack
        return Stacks(keys // width, np.remainder(keys, width, out=keys)), ids


class Metric(NamedTuple):
    unit: Unit
    values: ArrayLike


class Draft:
    def __init__(self, source: Source, format: str) -> None:
        self.frames: Numbering[Frame] = Numbering()
        self.threads: Numbering[Thread] = Numbering()
        self.label_sets: Numbering[tuple[tuple[str, str], ...]] = Numbering()
        self.label_sets[()] = 0
        self.title, self.elapsed = source.name, math.nan
        self._format = format

    def finish(
        self,
        stacks: Stacks,
        stack: Ids | Sequence[int],
        metrics: Mapping[str, Metric],
        *,
        thread: ArrayLike | None = None,
        when: tuple[ArrayLike, ArrayLike] | None = None,
        observations: ArrayLike | None = None,
        labels: ArrayLike = 0,
        estimated: bool = False,
    ) -> Profile:
        """The arguments after `stacks` are columns, or one value for all rows. `when` is a start and a duration."""
        ids = np.asarray(stack, np.int64)

        def column(values: ArrayLike) -> Floats:
            numbers = np.broadcast_to(np.asarray(values, np.float64), ids.shape)
            if not ((numbers >= 0) & (numbers < _LARGEST)).all():
                raise Unreadable("it has a negative or absurd amount, as a difference of two profiles would")
            return numbers

        weights = {name: column(metric.values) for name, metric in metrics.items()}
        if not any(values.any() for values in weights.values()):
            raise Unreadable("it holds no samples")
        # These bounds let every format that truthprof writes hold the numbers.
        if any(weights[name].sum() * FINE_UNITS[metric.unit][0] > _LARGEST for name, metric in metrics.items()):
            raise Unreadable("its total is absurdly large")
        numbers = chain(
            (n for f in self.frames for n in (f.first_line, f.line)), (n for t in self.threads for n in t[:2])
        )
        if any(abs(number) > _LARGEST for number in numbers):
            raise Unreadable("a line number or thread id is absurdly large")
        if self.elapsed < 0 or self.elapsed * FINE_UNITS["seconds"][0] > _LARGEST:
            raise Unreadable("its duration is negative or absurdly long")
        if (ids == NO_STACK).any():
            ids = np.where(ids == NO_STACK, len(stacks), ids)
            stacks = stacks.with_roots([self.frames[_NO_FRAMES]])
        start, duration = map(column, when or (0, 1))
        samples = rows_of(
            weights,
            start=start,
            duration=duration,
            thread=np.broadcast_to(
                np.asarray(self.threads[ANY_THREAD] if thread is None else thread, np.int64), ids.shape
            ),
            stack=ids,
            observations=column(1 if observations is None else observations),
            labels=np.broadcast_to(np.asarray(labels, np.int64), ids.shape),
        )
        return Profile(
            self.title,
            float((start + duration).max()) if when else self.elapsed,
            tuple(self.frames),
            stacks,
            tuple(self.threads),
            samples,
            {name: metrics[name].unit for name in sorted(metrics, key=lambda name: not weights[name].any())},
            Provenance(self._format),
            Known(
                sample_count=observations is not None, timeline=bool(when), paths="estimated" if estimated else "seen"
            ),
            label_sets=tuple(map(dict, self.label_sets)),
        )


def check_metric_count(count: int) -> None:
    if count > MAX_METRICS:
        raise Unreadable(f"it has more than the limit of {MAX_METRICS} metrics")
