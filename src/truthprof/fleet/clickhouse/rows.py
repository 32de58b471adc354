"""A window as the rows of the tables. The same window always gives the same rows."""

import hashlib
from collections.abc import Callable, Container, Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from truthprof.fleet.clickhouse.schema import DAY, HOUR, SUMS, stored_row
from truthprof.fleet.pool import additive_sums
from truthprof.model.arrays import Floats, Ids, divide, grouped, sum_by
from truthprof.model.digest import Digest, Key, Sum
from truthprof.model.profile import LabelSet
from truthprof.model.stacks import NO_STACK
from truthprof.model.text import well_formed
from truthprof.model.vocabulary import TIME_METRICS, Cause

NO_GAP = -1
#: A second of waiting for work matters this much, beside one of anything else.
_IDLE_WORTH, _IDLE = 0.05, (Cause.POLL, Cause.SLEEP, Cause.IDLE, Cause.AWAIT)
_LARGEST = 3e38

Record = dict[str, Any]


def id_of(content: object) -> int:
    return int.from_bytes(hashlib.blake2b(msgspec.msgpack.encode(content), digest_size=8).digest(), "little") >> 1


class WindowRows:
    def __init__(self, window: Digest) -> None:
        self.day = window.stamp // DAY
        self._window = window
        #: By table and id, what makes each record. Few are needed, since most have been sent before.
        self._records: dict[str, dict[int, Callable[[], Record]]] = {
            name: {} for name in ("frames", "stacks", "sites", "sources")
        }
        self._frames = [
            self._entered(
                "frames",
                function=well_formed(f.function),
                file=well_formed(f.file),
                first_line=f.first_line,
                line=f.line,
            )
            for f in window.frames
        ]
        self._stacks = [0] * (len(window.stacks) + 1)
        for stack, pair in enumerate(zip(window.stacks.parent.tolist(), window.stacks.frame.tolist(), strict=True)):
            self._stacks[stack] = id_of((self._stacks[pair[0]], self._frames[pair[1]]))
        self.samples = self._samples()
        self.windows = self._windows()

    def records(self, sent: Container[int]) -> Iterator[tuple[str, list[Record]]]:
        """By table, those that the samples refer to."""
        for table, makers in self._records.items():
            if new := [{"day": self.day, "id": key, **make()} for key, make in makers.items() if key not in sent]:
                yield table, new

    def _entered(self, table: str, **record: Any) -> int:
        self._records[table][key := id_of((table, record))] = lambda: record
        return key

    def _stack(self, stack: int) -> int:
        if stack != NO_STACK:
            path = self._window.stacks.path
            self._records["stacks"][self._stacks[stack]] = lambda: {"frames": [self._frames[f] for f in path(stack)]}
        return self._stacks[stack]

    def _labels(self, labels: LabelSet, of_process: bool) -> Record:
        keys = sorted(key for key in labels if (key in self._window.process_keys) == of_process)
        return {"label_keys": list(map(well_formed, keys)), "label_values": [well_formed(labels[key]) for key in keys]}

    def _sites(self) -> Ids:
        window = self._window
        columns = [window.keys[key] for key in Key if key is not Key.CELL]
        site, first = grouped(columns)
        labels = [self._labels(labels, of_process=False) for labels in window.label_sets]
        threads = list(map(well_formed, window.threads))
        measures = [
            {"metric": well_formed(name), "unit": unit, "gap": NO_GAP if gap is None else gap}
            for name, unit, gap in window.measures
        ]
        ids = [
            self._entered(
                "sites",
                stack=self._stack(stack),
                holder=self._stack(holder),
                thread=threads[thread],
                state=state,
                cause=cause,
                **labels[label_set],
                **measures[metric],
            )
            for thread, stack, state, cause, holder, label_set, metric in np.array(columns)[:, first].T.tolist()
        ]
        return np.array(ids, np.int64)[site]

    def _sources(self) -> Ids:
        window = self._window
        used, place = np.unique(window.keys[Key.LABELS], return_inverse=True)
        facts = {"process_keys": list(map(well_formed, window.process_keys)), "pythons": window.provenance.pythons}
        ids = [self._entered("sources", **self._labels(window.label_sets[n], True), **facts) for n in used.tolist()]
        return np.array(ids, np.int64)[place]

    def _samples(self) -> NDArray[np.void]:
        """A query of many rows reads those above some level, and so each with a chance that its importance tells."""
        window, sums = self._window, additive_sums(self._window)
        rows = np.zeros(window.keys.shape[1], stored_row("samples"))
        rows["day"], rows["hour"], rows["time"] = self.day, window.stamp // HOUR, window.stamp
        rows["source"], rows["site"], rows["cell"] = self._sources(), self._sites(), window.keys[Key.CELL]
        rows["id"] = np.uint64(window.id) + np.arange(len(rows), dtype=np.uint64)
        for name, values in zip(SUMS, sums, strict=True):
            rows[name] = np.minimum(values, _LARGEST)
        # The metrics of the same samples stay or go together.
        together, first = window.rows()
        importance = np.full(len(first), 1e-12)
        np.maximum.at(importance, together, _importance(window, sums[Sum.WEIGHT]))
        rows["importance"] = importance[together]
        luck = 1 - np.random.default_rng(window.id).random(len(first))
        priority = rows["importance"] / luck[together]
        level = np.floor(np.log2(priority))
        rows["level"] = level.clip(-127, 127)
        return rows

    def _windows(self) -> NDArray[np.void]:
        window = self._window
        sources, source = np.unique(self.samples["source"], return_inverse=True)
        rows = np.zeros(len(sources), stored_row("windows"))
        rows["day"], rows["time"], rows["source"], rows["id"] = self.day, window.stamp, sources, window.id
        rows["started"], rows["elapsed"], rows["dropped"] = window.started, window.elapsed, window.dropped
        rows["entries"], rows["importance"] = np.bincount(source), sum_by(source, self.samples["importance"], 0)
        return rows


def _importance(window: Digest, weight: Floats) -> Floats:
    """Seconds. Each metric of another kind counts for as much as one busy thread."""
    metric = window.keys[Key.METRIC]
    is_time = np.array([measure.name in TIME_METRICS for measure in window.measures])[metric]
    seconds = weight * np.where(np.isin(window.keys[Key.CAUSE], _IDLE), _IDLE_WORTH, 1)
    return np.where(is_time, seconds, divide(weight, sum_by(metric, weight, 0)[metric]) * window.elapsed)
