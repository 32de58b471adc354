"""pprof's profile.proto. It is written gzipped, with every metric."""

import gzip
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from truthprof.errors import TruthprofError
from truthprof.formats.draft import ANY_THREAD, Draft, Metric, Numbering, Paths, check_metric_count
from truthprof.formats.outline import Outline, whole_numbers
from truthprof.formats.pprof_schema import ProfileMessage, SampleMessage
from truthprof.formats.source import Source, Unreadable
from truthprof.formats.units import FINE_UNITS, size_or_count
from truthprof.model.arrays import Ids, sum_by
from truthprof.model.profile import Frame, Profile, Thread
from truthprof.model.text import well_formed
from truthprof.model.transforms import label_states

NAME = "pprof"

_BATCH = 20_000
_LARGEST = 2**62
#: Messages that are joined parse as one, with their lists joined. This one goes between samples, to tell them apart.
_BOUNDARY = SampleMessage(location_id=[0], value=[0], label=[{"key": -1}]).SerializeToString()
_PID, _TID, _THREAD_NAME = "process id", "thread id", "thread name"
_THREAD_KEYS = {_PID, _TID, _THREAD_NAME, "pid", "tid", "thread"}
_TEXT = bytes([9, 10, 12, 13, 27, *range(32, 256)])
#: The first byte of any field of a profile.
_TAGS = bytes([10, 18, 26, 34, 42, 50, 56, 64, 72, 80, 90, 96, 104, 106, 112, 120])


def recognises(source: Source) -> bool:
    return source.data[:1] in _TAGS and bool(source.data[:32].translate(None, _TEXT))


def read(source: Source) -> Profile:
    try:
        message, paths = ProfileMessage.FromString(source.data), Paths(len(source.data))
        source.data = b""  # The message has its own copy.
        return _Reader(message, Draft(source, NAME), paths).profile()
    except DecodeError:
        raise Unreadable("it is truncated or damaged") from None
    except KeyError:
        raise Unreadable("it refers to a string, function or mapping that it lacks") from None


def write(profile: Profile, metric: str) -> Iterator[bytes]:
    outline, strings, locations = Outline(label_states(profile)), Numbering[str](), Numbering[int]()
    profile, samples = outline.profile, outline.profile.samples
    message = ProfileMessage(drop_frames=strings[""], default_sample_type=strings[metric])
    message.duration_nanos = 0 if np.isnan(profile.elapsed) else round(profile.elapsed * 1e9)
    rows = samples.stack >= 0
    owners, owner = np.unique(
        samples.thread[rows] * len(profile.label_sets) + samples.labels[rows], return_inverse=True
    )
    pairs, pair = np.unique(owner * len(profile.stacks) + samples.stack[rows], return_inverse=True)
    columns = []
    for name, unit in profile.units.items():
        scale, unit_name = FINE_UNITS[unit]
        if unit == "seconds" and profile.total(name) * scale > _LARGEST:  # A fleet's threads soon live for centuries.
            scale, unit_name = 1e3, "milliseconds"
        if profile.total(name) * scale > _LARGEST:
            raise TruthprofError(f"the total of {name} is too large for pprof's 64-bit numbers")
        message.sample_type.add(type=strings[name], unit=strings[unit_name])
        columns.append(whole_numbers(sum_by(pair, samples.weights[name][rows], len(pairs)) * scale))
    labels = [
        [{"key": strings[_THREAD_NAME], "str": strings[thread.name]}] * (thread != ANY_THREAD)
        + [{"key": strings[key], "num": number} for key, number in [(_PID, thread.pid), (_TID, thread.tid)] if number]
        + [{"key": strings[key], "str": strings[value]} for key, value in profile.label_sets[label_set].items()]
        for number, label_set in (divmod(key, len(profile.label_sets)) for key in owners.tolist())
        for thread in [profile.threads[number]]
    ]
    for key, *values in zip(pairs.tolist(), *columns, strict=True):
        place, stack = divmod(key, len(profile.stacks))
        ids = [locations[frame] + 1 for frame in reversed(outline.path(stack))]
        message.sample.append(SampleMessage(location_id=ids, value=values, label=labels[place]).SerializeToString())
    yield packed(message, (outline.frames[frame] for frame in locations), strings)


def packed(message: Any, locations: Iterable[Frame], strings: Numbering[str], compression: int = 6) -> bytes:
    """Adds the tables that a message's samples refer to, and gives the file. Locations are numbered from 1."""
    functions = Numbering[tuple[str, str, int]]()
    for number, site in enumerate(locations, 1):
        message.location.add(id=number).line.add(function_id=functions[site.function_key] + 1, line=site.line)
    for (name, file, line), number in functions.items():
        # Without a system name, pprof does not try to demangle `<module>` away.
        message.function.add(id=number + 1, name=strings[name], filename=strings[file], start_line=line)
    message.string_table.extend(well_formed(text).encode() for text in strings)
    return gzip.compress(message.SerializeToString(), compression, mtime=0)


class _Reader:
    def __init__(self, message: Any, draft: Draft, paths: Paths) -> None:
        self._message, self._draft, self._paths = message, draft, paths
        self._strings = dict(enumerate(text.decode(errors="backslashreplace") for text in message.string_table))
        if self._strings.get(0) != "" or not message.sample_type:
            raise Unreadable("it is truncated, or lacks its strings or sample types")
        check_metric_count(len(message.sample_type))
        #: Each sample's labels, by the number of their combination.
        self._owners: list[int] = []
        self._owner_of = Numbering[tuple[tuple[int, int, int], ...]]()
        chains = self._locations()
        self._location_ids = np.array([*sorted(chains)], np.uint64)
        ordered = [chains[location] for location in sorted(chains)]
        self._chain_lengths = np.array(list(map(len, ordered)), np.int64)
        self._chain_starts = np.cumsum(self._chain_lengths) - self._chain_lengths
        self._chain_frames = np.array([frame for chain in ordered for frame in chain], np.intc)

    def profile(self) -> Profile:
        message, strings, width = self._message, self._strings, len(self._message.sample_type)
        samples, batches = iter(message.sample), [np.zeros((0, width), np.int64)]
        while batch := list(islice(samples, _BATCH)):
            batches.append(self._add(batch, width))
        values, metrics, counts = np.concatenate(batches).T, {}, None
        for kind, column in zip(message.sample_type, values, strict=True):
            size, unit = size_or_count(strings[kind.unit])
            metrics[strings[kind.type]] = Metric(unit, column * float(size))
            counts = column if strings[kind.type] in ("samples", "sample") else counts
        default = strings[message.default_sample_type or message.sample_type[-1].type]
        self._draft.elapsed = message.duration_nanos / 1e9 if message.duration_nanos > 0 else np.nan
        del message, samples, kind, self._message
        metrics = {name: metrics[name] for name in sorted(metrics, key=default.__ne__)}
        thread, labels = np.array(list(map(self._owner, self._owner_of)), np.int64).reshape(-1, 2)[self._owners].T
        return self._draft.finish(*self._paths.intern(), metrics, thread=thread, labels=labels, observations=counts)

    def _locations(self) -> dict[int, list[int]]:
        """Each one's frames, innermost first. Id 0, which no file may use, has none."""
        strings, frames = self._strings, self._draft.frames
        binaries = {mapping.id: strings[mapping.filename] for mapping in self._message.mapping}
        functions = {
            f.id: (strings[f.name or f.system_name], strings[f.filename], "", f.start_line)
            for f in self._message.function
        }
        chains = {
            location.id: [frames[Frame(*functions[line.function_id], line.line)] for line in location.line]
            or [frames[Frame(hex(location.address), binaries.get(location.mapping_id, ""))]]
            for location in self._message.location
        }
        return chains | {0: []}

    def _add(self, batch: list[bytes], width: int) -> Ids:
        """Adds the samples' paths and threads, and returns their values."""
        joined = SampleMessage.FromString(_BOUNDARY.join([*batch, b""]))
        ids, values = np.array(joined.location_id, np.uint64), np.array(joined.value, np.int64)
        places = np.searchsorted(self._location_ids, ids).clip(max=len(self._location_ids) - 1)
        if (self._location_ids[places] != ids).any() or np.count_nonzero(ids == 0) != len(batch):
            raise Unreadable("a sample refers to a location that the file lacks")
        if len(values) != len(batch) * (width + 1) or values[width :: width + 1].any():
            raise Unreadable("a sample has the wrong number of values")
        lengths = self._chain_lengths[places]
        ends = np.cumsum(lengths)
        self._paths.check_room_for(int(ends[-1]))
        frames = self._chain_frames[
            np.repeat(self._chain_starts[places] + lengths - ends, lengths) + np.arange(ends[-1])
        ]
        self._paths.add_leaf_first(frames, ends[ids == 0])

        if len(joined.label) == len(batch):
            self._owners += [self._owner_of[()]] * len(batch)
        else:
            labels: list[tuple[int, int, int]] = []
            for label in joined.label:
                if label.key >= 0:
                    labels.append((label.key, label.str, label.num))
                else:
                    self._owners.append(self._owner_of[tuple(labels)])
                    labels.clear()
        if len(self._owners) != len(self._paths.ends):
            raise KeyError
        return values.reshape(-1, width + 1)[:, :width]

    def _owner(self, labels: tuple[tuple[int, int, int], ...]) -> tuple[int, int]:
        """The thread that the labels name, and the set of the others that are text."""
        named = {
            self._strings[key].replace("_", " "): self._strings[text] or str(number) for key, text, number in labels
        }
        pid, tid = (
            int(text) if (text := named.get(long, named.get(short, ""))).isdecimal() and len(text) < 20 else 0
            for long, short in [(_PID, "pid"), (_TID, "tid")]
        )
        name = named.get(_THREAD_NAME) or named.get("thread") or (f"thread {tid}" if tid else ANY_THREAD.name)
        others = {self._strings[key]: self._strings[text] for key, text, _ in labels if text}
        pairs = tuple(sorted(pair for pair in others.items() if pair[0].replace("_", " ") not in _THREAD_KEYS))
        return self._draft.threads[Thread(pid, tid, name)], self._draft.label_sets[pairs]
