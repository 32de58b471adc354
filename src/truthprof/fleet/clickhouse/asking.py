"""Has ClickHouse add the samples up, and looks up the names of what it gives."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from truthprof.fleet.clickhouse.connection import Connection
from truthprof.fleet.clickhouse.rows import NO_GAP
from truthprof.fleet.clickhouse.schema import DAY, HOUR, SUMS, row_type
from truthprof.fleet.question import Answer, Question
from truthprof.formats.draft import Numbering, Paths
from truthprof.model.arrays import Ids, grouped
from truthprof.model.digest import Key, Measure
from truthprof.model.profile import Frame
from truthprof.model.stacks import NO_STACK

#: Of more rows than this, a random part is read. It places any share to about a fifth of a point.
MOST_ROWS = 1_000_000
_LATEST = (1 << 32) - 1
_SUMMED = row_type(", ".join(["site UInt64", "owner UInt32", "cell UInt8", *(f"{name} Float64" for name in SUMS)]))
_LOST = Frame("[lost by the store]")


class Inquiry:
    def __init__(self, connection: Connection, question: Question, most_rows: int = MOST_ROWS) -> None:
        self._connection, self._question, self._most_rows = connection, question, most_rows
        self._answer = Answer(question)
        self._since, self._until = (math.floor(min(max(time, 0), _LATEST)) for time in question[:2])
        self._days = f"day BETWEEN {self._since // DAY} AND {self._until // DAY}"
        #: The labels that the result keeps, and for each wanted source the number of its own.
        self._owners, self._owner_of = Numbering[tuple[tuple[str, str], ...]](), dict[int, int]()

    def answer(self) -> Answer:
        wanted = f"{self._days} AND time > {self._since} AND time <= {self._until}"
        # Sources are written before samples, and here read before them. So one that is newer is left out whole.
        self._choose_sources()
        if self._owner_of:
            wanted += f" AND source IN ({_listed(self._owner_of)})"
            entries, importance = self._count_windows(wanted)
            if entries:
                level = math.ceil(math.log2(importance / self._most_rows)) if entries > self._most_rows else None
                self._add(self._sums(wanted, level))
                self._answer.thinning = 1 if level is None else math.ceil(entries / self._most_rows)
        return self._answer

    def _choose_sources(self) -> None:
        found = self._look_up("sources", "label_keys, label_values, process_keys, pythons", None)
        for source, keys, values, process_keys, pythons in found:
            if (labels := self._question.relabel(dict(zip(keys, values, strict=True)), process_keys)) is not None:
                self._owner_of[source] = self._owners[tuple(labels.items())]
                self._answer.describe(process_keys, pythons)

    def _count_windows(self, wanted: str) -> tuple[int, float]:
        """A window that came twice may raise the estimate of the rows, which does no harm."""
        [[windows, started, ended, entries, importance]] = self._connection.rows(
            "SELECT count(), min(started), max(started + elapsed), sum(entries), sum(importance)"
            f" FROM {self._connection.everywhere('windows')} WHERE {wanted}"
        ) or [[0] * 5]
        if windows:
            losses = f"SELECT DISTINCT id, dropped FROM {self._connection.everywhere('windows')} WHERE {wanted}"
            dropped = sum(count for _, count in self._connection.rows(f"{losses} AND dropped > 0"))
            self._answer.count(windows, started, ended, dropped)
        return entries, importance

    def _sums(self, wanted: str, level: int | None) -> "np.ndarray[Any, Any]":
        """`LIMIT 1 BY id` counts a row once, though it came twice and the copies are not yet merged."""
        wanted += f" AND hour BETWEEN {self._since // HOUR} AND {self._until // HOUR}"
        wanted += "" if level is None else f" AND level >= {level}"
        scale = "toFloat64(1)" if level is None else f"greatest(1, exp2({level}) / importance)"
        owner = f"transform(source, [{_listed(self._owner_of)}], [{_listed(self._owner_of.values())}], 0)"
        data = self._connection.run(
            "SELECT site, owner, cell, sum(weight * scale), sum((variance + (scale - 1) * weight * weight) * scale),"
            " sum(samples), sum(doubt * scale), sum(swing * scale)"
            f" FROM (SELECT id, site, toUInt32({owner if len(self._owners) > 1 else 0}) AS owner, cell,"
            f" {scale} AS scale, {', '.join(SUMS)} FROM {self._connection.everywhere('samples')}"
            f" WHERE {wanted} LIMIT 1 BY id)"
            " GROUP BY site, owner, cell FORMAT RowBinary"
        )
        return np.frombuffer(data, _SUMMED)

    def _add(self, rows: "np.ndarray[Any, Any]") -> None:
        pool, owners = self._answer.pool, list(map(dict, self._owners))
        columns = "stack, holder, thread, state, cause, label_keys, label_values, metric, unit, gap"
        sites = sorted(self._look_up("sites", columns, np.unique(rows["site"]).tolist()))
        ids = np.array([site[0] for site in sites], np.uint64)
        if not (known := np.isin(rows["site"], ids)).all():
            self._answer.notes.append(f"Left out: {np.count_nonzero(~known):,} sums whose names the store has lost.")
            rows = rows[known]
        stacks = self._stacks({stack for site in sites for stack in site[1:3]} - {0})
        metrics = Numbering[tuple[Any, ...]](
            lambda m: pool.metric(Measure(m[0], m[1], None if m[2] == NO_GAP else m[2]))
        )
        own_labels = Numbering[tuple[tuple[str, str], ...]]()
        table = [
            (
                pool.threads[thread], stacks[stack], state, cause, stacks[holder],
                own_labels[tuple(zip(keys, values, strict=True))], 0, metrics[metric, unit, gap],
            )
            for _, stack, holder, thread, state, cause, keys, values, metric, unit, gap in sites
        ]  # fmt: skip
        entries = np.array(table, np.int64).reshape(-1, len(Key)).T[:, np.searchsorted(ids, rows["site"])]
        both, first = grouped([entries[Key.LABELS], owner := rows["owner"].astype(np.int64)])
        own = list(map(dict, own_labels))
        pairs = zip(entries[Key.LABELS, first].tolist(), owner[first].tolist(), strict=True)
        entries[Key.LABELS] = np.array([pool.labels(own[a] | owners[b]) for a, b in pairs], np.int64)[both]
        entries[Key.CELL] = rows["cell"]
        pool.add_entries(entries, np.array([rows[name] for name in SUMS]))

    def _stacks(self, wanted: set[int]) -> dict[int, int]:
        """Each one's number in the pool."""
        pool, paths = self._answer.pool, Paths()
        found = dict.fromkeys(wanted, (0,)) | dict(self._look_up("stacks", "frames", wanted))
        frames = Numbering[int]()
        for path in found.values():
            paths.add(map(frames.__getitem__, path))
        rows = self._look_up("frames", "function, file, first_line, line", frames)
        named = {key: Frame(function, file, "", *lines) for key, function, file, *lines in rows}
        tree, places = paths.intern()
        numbers: Ids = np.array([pool.frames[named.get(key, _LOST)] for key in frames], np.int64)
        return dict(zip(found, tree.grafted(pool.tree, numbers)[places].tolist(), strict=True)) | {0: NO_STACK}

    def _look_up(self, table: str, columns: str, ids: Iterable[int] | None) -> list[Any]:
        among = "" if ids is None else f" AND id IN ({_listed(ids) or 0})"
        table = self._connection.everywhere(table)
        return self._connection.rows(f"SELECT id, {columns} FROM {table} WHERE {self._days}{among} LIMIT 1 BY id")


def _listed(numbers: Iterable[int]) -> str:
    return ",".join([f"{number:d}" for number in numbers])
