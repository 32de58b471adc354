"""What the blocks of a recording hold, put together and checked, before anything is worked out."""

from array import array
from collections import defaultdict
from itertools import chain

import numpy as np

from truthprof.formats.tprof.columns import Columns
from truthprof.formats.tprof.schema import Block, DigestFacts, Facts, decode_text
from truthprof.model.arrays import Floats, Ids
from truthprof.model.hash_tables import SampledTable
from truthprof.model.profile import Frame, LabelSet, Thread
from truthprof.model.stacks import NO_STACK, Stacks
from truthprof.model.traces import Trace
from truthprof.model.vocabulary import Cause, State, Unit

_REALS_AT_THE_END = {"events": 1, "figures": 2}


def without_dust(values: Floats) -> Floats:
    """An amount so small says nothing, and to divide by its square would overflow."""
    return np.where(abs(values) < 1e-30, 0.0, values)


class Contents:
    def __init__(self, samples_per_byte: float) -> None:
        self.facts = Facts(b"", 0, "")
        self.until, self.finished = 0, False
        self.notes: list[str] = []
        self.pythons: set[str] = set()
        self.strings: list[str] = []
        self.frames: list[Frame] = []
        self.threads: list[Thread] = []
        self.last_pauses = 0
        self.samples = Columns(samples_per_byte)
        self._columns: dict[str, array[int]] = defaultdict(lambda: array("q"))
        self._reals: dict[str, array[float]] = defaultdict(lambda: array("d"))
        #: The metrics that probes have declared, each with its unit and its largest gap.
        self.declared: dict[str, tuple[Unit, float]] = {}
        self.tables: list[SampledTable] = []
        self.traces: list[Trace] = []
        self.label_sets: list[LabelSet] = [{}]
        self.sources: dict[str, int | str] = {}
        self.begins: int | None = None
        self.ends: int | None = None
        self.digest: DigestFacts | None = None
        self.keys: list[bytes] = []
        self.sums: list[bytes] = []

    def add(self, block: Block, size: int) -> None:
        strings, columns = self.strings, self._columns
        self.facts = block.facts or self.facts
        self.until, self.finished = max(block.until, self.until), block.finished
        self.notes += block.notes
        self.pythons.update(version for _, version in block.pythons)
        strings += map(decode_text, block.strings)
        self.frames += [Frame(strings[a], strings[b], strings[c], *rest) for a, b, c, *rest in block.frames]
        for pid, tid, unseen in block.threads:
            self.threads.append(Thread(pid, tid, ""))
            columns["unseen"].append(unseen)
            columns["ending"].append(-1)
        for thread, text in block.names:
            self.threads[thread] = self.threads[thread]._replace(name=strings[text])
        for thread, at, paused in block.endings:
            columns["ending"][thread] = at
            self.last_pauses += paused
        for name in ("jobs", "holders", "resident", "allocations", "changes", "scans", "growth"):
            columns[name].extend(chain.from_iterable(getattr(block, name)))
        for name, reals in _REALS_AT_THE_END.items():
            for row in getattr(block, name):
                columns[name].extend(row[:-reals])
                self._reals[name].extend(row[-reals:])
        for text, unit, gap in block.metrics:
            self.declared[strings[text]] = unit, max(gap, self.declared.get(strings[text], (unit, 0))[1])
        self.tables += block.tables
        for trace in block.traces:
            decode_text(b"\0".join([trace.function, trace.file]))  # Fails now, and not in a view.
        self.traces += block.traces
        self.label_sets += [{strings[key]: strings[value] for key, value in pairs} for pairs in block.label_sets]
        self.sources |= {strings[file]: checksum for file, checksum in block.files}
        self.sources |= {strings[file]: strings[text] for file, text in block.texts}
        self.begins = self.begins if block.begins is None else block.begins
        self.ends = self.ends if block.ends is None else block.ends
        for name in ("stack_parent", "stack_frame", "coroutines"):
            columns[name].fromlist(getattr(block, name))
        self.digest = block.digest or self.digest
        if block.keys:
            self.keys.append(block.keys)
            self.sums.append(block.sums)
        self.samples.add(block, size)

    def stacks(self) -> Stacks:
        offsets, frame = self.column("stack_parent").copy(), self.column("stack_frame").copy()
        parent = np.arange(len(offsets)) - offsets
        if (
            len(frame) != len(parent)
            or ((offsets < 1) | (parent < NO_STACK) | (frame < 0) | (frame >= len(self.frames))).any()
        ):
            raise ValueError
        return Stacks(parent, frame)

    def column(self, name: str) -> Ids:
        return np.frombuffer(self._columns[name], np.int64)

    def reals(self, name: str) -> Floats:
        """The numbers at the end of each entry, which `column` leaves out."""
        return without_dust(np.array(self._reals[name]).reshape(-1, _REALS_AT_THE_END[name]))

    def check(self, taken: dict[str, Ids], clocks: Ids) -> None:
        column = self.column
        parents = column("stack_parent")
        ranges: list[tuple[Ids, float]] = [
            (taken["thread"], len(self.threads)),
            (clocks[:, 1], len(self.threads)),
            (taken["state"], len(State)),
            (taken["stack"], len(parents)),
            (taken["span"], np.inf),
            (taken["labels"], len(self.label_sets)),
            (taken["cause"], len(Cause)),
            (taken["step"], 2),
            (column("events")[0::8], len(self.threads)),
            (column("events")[2::8], np.inf),
            (column("events")[4::8], len(parents)),
            (column("events")[5::8], len(self.label_sets)),
            (column("figures")[0::6], len(self.threads)),
            (column("figures")[3::6], len(parents)),
            (column("figures")[4::6], len(self.label_sets)),
            (column("allocations")[0::7], len(self.threads)),
            (column("allocations")[2::7], len(parents)),
            (column("allocations")[3::7], len(self.label_sets)),
            (column("changes")[0::4], len(column("allocations")) // 7),
            (column("scans")[0::2], len(column("allocations")) // 7),
            (column("scans")[1::2], np.inf),
            (column("jobs")[2::4], np.inf),
            (column("jobs")[3::4], len(self.label_sets)),
        ]
        in_range = all(((values >= 0) & (values < limit)).all() for values, limit in ranges)
        reals = [*map(self.reals, _REALS_AT_THE_END), np.array([gap for _, gap in self.declared.values()])]
        sound_weights = all(((values >= 0) & (values < 1e30)).all() for values in reals)
        if not (in_range and sound_weights):
            raise ValueError
