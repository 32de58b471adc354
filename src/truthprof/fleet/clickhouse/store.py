"""A ClickHouse server, or the shards of a cluster, as a store."""

import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

from truthprof.errors import TruthprofError
from truthprof.fleet.clickhouse.asking import MOST_ROWS, Inquiry
from truthprof.fleet.clickhouse.connection import Connection, parse_address
from truthprof.fleet.clickhouse.rows import WindowRows
from truthprof.fleet.clickhouse.schema import DAY, HOUR, TABLES, VERSION, creation
from truthprof.fleet.destination import Rejected, Unavailable
from truthprof.fleet.question import Answer, Question
from truthprof.model.digest import Digest

_USUAL_DAYS = 30
_MOST_REMEMBERED = 200_000
#: Seconds for which a shard that has failed is tried last.
_SHUN_FOR = 60

Result = TypeVar("Result")


class ClickHouse:
    """Every row has an id that a retry repeats. So a window may arrive in part, twice, or at two shards."""

    def __init__(self, address: str) -> None:
        self.name, self._connections, self._keep = parse_address(address)
        #: By shard: when it was last seen to, and the days that it keeps.
        self._prepared: dict[Connection, tuple[float, int]] = {}
        self._failed_at = dict.fromkeys(self._connections, -float(_SHUN_FOR))
        #: The ids of the names that have been sent for `_day`.
        self._sent, self._day = set[int](), 0

    def deliver(self, window: Digest) -> None:
        rows = WindowRows(window)
        self._on_any_shard(lambda connection: self._insert(connection, rows), first=window.id)
        for connection in set(self._connections) - self._prepared.keys():  # A query needs the tables on all.
            if self._failed_at[connection] < time.monotonic() - _SHUN_FOR:
                try:
                    self._prepare(connection)
                except Unavailable:
                    self._failed_at[connection] = time.monotonic()

    def ask(self, question: Question, most_rows: int = MOST_ROWS) -> Answer:
        def ask(connection: Connection) -> Answer:
            if not self._has(connection, "schema") or self._days_kept(connection) is None:
                return Answer(question)
            return Inquiry(connection, question, most_rows).answer()

        return self._on_any_shard(ask, first=0)

    def _on_any_shard(self, act: Callable[[Connection], Result], first: int) -> Result:
        first %= len(self._connections)
        in_turn, lately = self._connections[first:] + self._connections[:first], time.monotonic() - _SHUN_FOR
        for connection in sorted(in_turn, key=lambda connection: self._failed_at[connection] > lately):
            try:
                return act(connection)
            except Unavailable as error:
                failure, self._failed_at[connection] = error, time.monotonic()
                # It may come back empty.
                self._prepared.pop(connection, None)
                self._sent.clear()
        raise failure

    def _insert(self, connection: Connection, rows: WindowRows) -> None:
        days = self._prepare(connection)
        if rows.day < time.time() // DAY - days:
            raise Rejected(f"it is older than the {days} days that {self.name} keeps")
        if rows.day != self._day or len(self._sent) > _MOST_REMEMBERED:
            self._sent, self._day = set(), rows.day
        for table, records in rows.records(self._sent):
            connection.insert(table, "JSONEachRow", msgspec.json.Encoder().encode_lines(records))
            self._sent.update(record["id"] for record in records)
        connection.insert("samples", "RowBinary", rows.samples.tobytes())
        connection.insert("windows", "RowBinary", rows.windows.tobytes())

    def _prepare(self, connection: Connection) -> int:
        """Makes the tables and drops what has expired, once an hour. Gives the days that are kept."""
        seen_at, days = self._prepared.get(connection, (-float(HOUR), 0))
        if time.monotonic() < seen_at + HOUR:
            return days
        try:
            days = self._create(connection)
            expired = connection.rows(
                f"SELECT DISTINCT table, toUInt32(partition) FROM system.parts WHERE active"
                f" AND database = '{connection.database.strip('`')}' AND table IN {tuple(TABLES)}"
                f" AND toUInt32OrZero(partition) < {int(time.time() // DAY) - days}"
            )
            for table, day in expired:
                connection.run(f"ALTER TABLE {connection.database}.{table} DROP PARTITION {day:d}")
        except Rejected as error:  # It is not the window's fault.
            raise Unavailable(str(error)) from None
        self._prepared[connection] = time.monotonic(), days
        return days

    def _create(self, connection: Connection) -> int:
        database = connection.database
        if not self._has(connection, "schema"):
            connection.run(f"CREATE DATABASE IF NOT EXISTS {database}")
            for statement in creation(database):
                connection.run(statement)
            columns = "version UInt32, days UInt16, changed Float64"
            connection.run(
                f"CREATE TABLE IF NOT EXISTS {database}.schema ({columns}) ENGINE = MergeTree ORDER BY changed"
            )
        stored = self._days_kept(connection)
        if (days := self._keep or stored or _USUAL_DAYS) != stored:
            connection.run(f"INSERT INTO {database}.schema VALUES ({VERSION}, {days}, {time.time()})")
        return days

    @staticmethod
    def _has(connection: Connection, table: str) -> bool:
        where = f"database = '{connection.database.strip('`')}' AND name = '{table}'"
        return bool(connection.rows(f"SELECT name FROM system.tables WHERE {where}"))

    def _days_kept(self, connection: Connection) -> int | None:
        rows = connection.rows(f"SELECT version, days FROM {connection.database}.schema ORDER BY changed")
        if (version := max((version for version, _ in rows), default=0)) > VERSION:
            raise TruthprofError(
                f"{self.name} has schema version {version}, and this truthprof knows {VERSION}; upgrade it"
            )
        return int(rows[-1][1]) if rows else None
