"""What a recording holds about the functions that `--trace` timed."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, NamedTuple

import msgspec

_Amount = Annotated[int, msgspec.Meta(ge=0)]
_NANOSECOND = 1e-9


class Trace(msgspec.Struct, array_like=True):
    """Some of one function's calls. Times are nanoseconds, with the probe's cost already taken off."""

    function: bytes
    file: bytes
    line: int
    started: _Amount
    #: Of those that ended; the total leaves out those that lay inside another.
    summed: int
    total: int
    subtracted: _Amount
    shortest: _Amount
    longest: _Amount
    #: The least and the most time in each bucket, and its number of calls.
    buckets: list[tuple[_Amount, _Amount, _Amount]]


class Bucket(NamedTuple):
    low: float
    high: float
    calls: int


class Latencies(NamedTuple):
    """All of one function's calls. Times are seconds, and are of those that ended."""

    function: str
    file: str
    line: int
    started: int
    summed: float
    total: float
    subtracted: float
    shortest: float
    longest: float
    buckets: list[Bucket]

    @property
    def ended(self) -> int:
        return sum(bucket.calls for bucket in self.buckets)

    def quantile(self, share: float) -> float:
        """The middle of the bucket that holds the least time within which this share of the calls ended."""
        left = math.ceil(share * self.ended - 1e-9)
        for low, high, calls in self.buckets:
            if (left := left - calls) <= 0:
                return min(max((low + high) / 2, self.shortest), self.longest)
        return math.nan


def latencies(traces: Iterable[Trace]) -> list[Latencies]:
    """By function; those that took longest altogether come first."""
    groups: dict[tuple[bytes, bytes, int], list[Trace]] = {}
    for trace in traces:
        groups.setdefault((trace.function, trace.file, trace.line), []).append(trace)
    return sorted(map(_merged, groups.values()), key=lambda merged: (-merged.total, -merged.started))


def _merged(parts: list[Trace]) -> Latencies:
    calls = Counter[tuple[int, int]]()
    for part in parts:
        calls.update({(low, high): count for low, high, count in part.buckets})
    timed = [part for part in parts if part.buckets]
    return Latencies(
        parts[0].function.decode(errors="surrogatepass"),
        parts[0].file.decode(errors="surrogatepass"),
        parts[0].line,
        sum(part.started for part in parts),
        max(sum(part.summed for part in parts), 0) * _NANOSECOND,
        max(sum(part.total for part in parts), 0) * _NANOSECOND,
        sum(part.subtracted for part in parts) * _NANOSECOND,
        min((part.shortest for part in timed), default=math.nan) * _NANOSECOND,
        max((part.longest for part in timed), default=math.nan) * _NANOSECOND,
        [Bucket(low * _NANOSECOND, high * _NANOSECOND, count) for (low, high), count in sorted(calls.items())],
    )
