"""Sorts a window's samples into the series that a profile server keeps, under names that it takes."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from truthprof.fleet.pool import Pairs
from truthprof.formats.draft import Numbering
from truthprof.formats.outline import whole_numbers
from truthprof.formats.units import FINE_UNITS
from truthprof.model.arrays import Floats, Ids, grouped, sum_by
from truthprof.model.digest import Digest, Key, Measure, Sum, in_usual_order
from truthprof.model.profile import LabelSet
from truthprof.model.text import well_formed
from truthprof.model.vocabulary import ALLOC, GC_BLAME, LIVE, TIME_METRICS

#: Pyroscope takes 30 labels, among which are some of its own and the event's name.
_MOST_LABELS, _LONGEST_NAME, _LONGEST_VALUE = 24, 200, 2048
#: For each kind of profile in a window. Each set is a series, of which Pyroscope allows a tenant 5,000.
_MOST_LABEL_SETS = 200
_OTHER: Pairs = (("labels", "[other]"),)
_EVENT_NAME = "event_name"
#: Pyroscope does not take these as ordinary labels.
_RESERVED = {"service_name", "profile_id", "span_id", "trace_id", _EVENT_NAME}
_TYPE_NAMES = {ALLOC: "alloc_space", LIVE: "inuse_space"}
NOT_IN_AN_IDENTIFIER = re.compile(r"[^A-Za-z0-9_]")


class ValueType(NamedTuple):
    name: str
    unit: str


class Kind(NamedTuple):
    """Metrics that travel together. Pyroscope's pages know a profile by these names."""

    name: str
    period: ValueType
    labels: Pairs = ()


class Spelling(NamedTuple):
    """How a protocol names labels."""

    #: Its names for the usual labels of a process, which are the last to be left out. It has one for `service`.
    usual: Mapping[str, str]
    forbidden: re.Pattern[str]


class Row(NamedTuple):
    labels: Pairs
    stack: int
    values: tuple[int, ...]


class Series(NamedTuple):
    """One kind of profile, of the processes that have the same labels. No two rows agree in labels and stack."""

    kind: Kind
    labels: Pairs
    types: list[ValueType]
    rows: list[Row]


def series_of(window: Digest, spelling: Spelling) -> Iterator[Series]:
    # Sets that have become equal are merged here, since a server would take one for a repeat of the other.
    owners, extras = Numbering[Pairs](), Numbering[Pairs]()
    split = [_split(labels, window, spelling) for labels in window.label_sets]
    owner, extra = np.array([(owners[a], extras[b]) for a, b in split], np.int64)[window.keys[Key.LABELS]].T
    other = extras[_OTHER]
    owner_labels, extra_labels = list(owners), list(extras)
    stack, metric, weight = window.keys[Key.STACK], window.keys[Key.METRIC], window.sums[Sum.WEIGHT]
    kinds: dict[Kind, list[int]] = {}
    for measure in in_usual_order(window.measures):
        kinds.setdefault(_kind(measure), []).append(window.measures.index(measure))
    for kind, metrics in kinds.items():
        chosen = np.flatnonzero(np.isin(metric, metrics) & (stack >= 0) & (weight > 0))
        extra[chosen[_beyond_the_heaviest(owner[chosen], extra[chosen], weight[chosen])]] = other
        for whose in np.unique(owner[chosen]).tolist():
            own = chosen[owner[chosen] == whose]
            row, first = grouped([extra[own], stack[own]])
            columns = {
                _type(measure): _whole(sum_by(row, weight[own] * present, len(first)), measure)
                for number in metrics
                for measure, present in [(window.measures[number], metric[own] == number)]
                if present.any()
            }
            keys = zip(extra[own[first]].tolist(), stack[own[first]].tolist(), strict=True)
            values = zip(*columns.values(), strict=True)
            rows = [Row(extra_labels[a], b, c) for (a, b), c in zip(keys, values, strict=True) if any(c)]
            yield Series(kind, owner_labels[whose] + kind.labels, list(columns), rows)


def shortened(text: str, longest: int) -> str:
    """At most so many bytes of UTF-8, from both ends."""
    if len(text) <= longest and text.isascii():
        return text
    data, half = well_formed(text).encode(), (longest - 3) // 2
    return (data if len(data) <= longest else data[:half] + b"..." + data[-half:]).decode(errors="ignore")


def _split(labels: LabelSet, window: Digest, spelling: Spelling) -> tuple[Pairs, Pairs]:
    """Those of the process, and those of the sample. To a server, an empty label is none."""
    labels = {key: value for key, value in labels.items() if value}
    labels.setdefault("service", "unknown_service")
    whole = {"service", *window.process_keys}
    taken = {*_RESERVED, *spelling.usual.values()}
    pairs: dict[bool, list[tuple[str, str]]] = {True: [], False: []}
    for key in sorted(labels, key=lambda key: (key not in whole, key not in spelling.usual, key))[:_MOST_LABELS]:
        if not (name := spelling.usual.get(key)):
            name = spelling.forbidden.sub("_", shortened(key, _LONGEST_NAME))
            name = name if re.match(r"_?[^\W\d_]", name) else f"label_{name}"  # Two underscores begin a server's own.
            while name in taken:
                name += "_"
            taken.add(name)
        pairs[key in whole].append((name, shortened(labels[key], _LONGEST_VALUE)))
    return tuple(sorted(pairs[True])), tuple(sorted(pairs[False]))


def _beyond_the_heaviest(owner: Ids, extra: Ids, weight: Floats) -> Ids:
    """The entries whose set of labels there is no room for."""
    group, first = grouped([owner, extra])
    order = np.argsort(-sum_by(group, weight, len(first)), kind="stable")
    return np.flatnonzero(np.isin(group, order[_MOST_LABEL_SETS:]))


def _kind(measure: Measure) -> Kind:
    if measure.name in (*TIME_METRICS, GC_BLAME):
        return Kind("process_cpu", ValueType("cpu", "nanoseconds"))
    if measure.name in _TYPE_NAMES:
        return Kind("memory", ValueType("space", "bytes"))
    return Kind("events", ValueType("events", "count"), ((_EVENT_NAME, shortened(measure.name, _LONGEST_VALUE)),))


def _type(measure: Measure) -> ValueType:
    name = _TYPE_NAMES.get(measure.name) or NOT_IN_AN_IDENTIFIER.sub("_", measure.name[:_LONGEST_NAME])
    return ValueType(name, FINE_UNITS[measure.unit][1])


def _whole(values: Floats, measure: Measure) -> list[int]:
    scale = FINE_UNITS[measure.unit][0]
    return whole_numbers(np.minimum(values, 2**62 / scale) * scale)
