"""Cuts a window's series into parts, each small enough for one request. The limits are Pyroscope's defaults."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from truthprof.fleet.pool import Pairs
from truthprof.fleet.series import Series, Spelling, series_of, shortened
from truthprof.model.digest import Digest
from truthprof.model.profile import Frame

_MOST_SAMPLES, _DEEPEST = 16_000, 1000
#: A profile may have 4 MiB, but one above the rate limiter's burst of 2 MiB is put off for ever.
_MOST_BYTES = 1_500_000
#: So that the deepest stack fits in one part.
_LONGEST_SYMBOL = 512
_MILLISECOND = 1_000_000


class Part(NamedTuple):
    series: Series
    #: Each row's stack, leaf first, as numbers from 1 in `locations`.
    paths: list[list[int]]
    locations: list[Frame]
    #: Nanoseconds.
    time: int
    duration: int
    key: str

    def id(self, column: int = 0) -> bytes:
        return hashlib.blake2b(f"{self.key} {column}".encode(), digest_size=16).digest()


def parts_of(window: Digest, spelling: Spelling) -> Iterator[Part]:
    """They depend on nothing but the window, so a retry sends the same ones, even from another process."""
    cutter, started, duration = _Cutter(window), round(window.started * 1e9), round(window.elapsed * 1e9)
    for number, series in enumerate(series_of(window, spelling)):
        for place, piece in enumerate(cutter.pieces(series)):
            # Of the profiles that agree in labels and time, Pyroscope keeps one. Its queries go by milliseconds.
            yield Part(*piece, started + place * _MILLISECOND, duration, f"{window.id} {number} {place}")


class _Cutter:
    def __init__(self, window: Digest) -> None:
        self._stacks = window.stacks
        self._frames = [
            Frame(shortened(f.function, _LONGEST_SYMBOL), shortened(f.file, _LONGEST_SYMBOL), "", f.first_line, f.line)
            for f in (*window.frames, Frame("[frames cut]"))
        ]
        self._sizes = [len((frame.function + frame.file).encode()) + 64 for frame in self._frames]

    def pieces(self, series: Series) -> Iterator[tuple[Series, list[list[int]], list[Frame]]]:
        """Sizes are upper bounds, which hold for both protocols before compression."""
        start = 0
        while start < len(series.rows):
            paths: list[list[int]] = []
            numbers: dict[int, int] = {}
            size, labels = _size(series.labels) + 1000, None
            for row in series.rows[start : start + _MOST_SAMPLES]:
                path = self._path(row.stack)
                new = dict.fromkeys([frame for frame in path if frame not in numbers])
                size += sum(map(self._sizes.__getitem__, new)) + (_size(row.labels) if row.labels != labels else 0)
                size += 3 * len(path) + 8 + 10 * len(row.labels) + len(row.values) * (24 + 3 * len(row.labels))
                if size > _MOST_BYTES and paths:
                    break
                for frame in new:
                    numbers[frame] = len(numbers) + 1
                paths.append([numbers[frame] for frame in path])
                labels = row.labels
            rows, start = series.rows[start : start + len(paths)], start + len(paths)
            yield series._replace(rows=rows), paths, [self._frames[frame] for frame in numbers]

    def _path(self, stack: int) -> list[int]:
        """The server would cut off the leaf, where the time was spent."""
        path = self._stacks.path(stack)[::-1]
        if len(path) > _DEEPEST:
            path[_DEEPEST // 2 : 1 - _DEEPEST // 2] = [len(self._frames) - 1]
        return path


def _size(labels: Pairs) -> int:
    return sum(len((name + value).encode()) + 20 for name, value in labels)
