"""The tables. docs/fleet.md explains them. The SQL must suit every ClickHouse from 18.16 on."""

import numpy as np

VERSION = 1
DAY, HOUR = 86400, 3600

#: Each with its columns, and the key by which a row that arrives twice is kept once.
TABLES = {
    "frames": ("id UInt64, function String, file String, first_line Int64, line Int64", "id"),
    "stacks": ("id UInt64, frames Array(UInt64)", "id"),
    "sites": (
        "id UInt64, stack UInt64, holder UInt64, thread String, state UInt8, cause UInt8,"
        " label_keys Array(String), label_values Array(String), metric String, unit String, gap Float64",
        "id",
    ),
    "sources": (
        "id UInt64, label_keys Array(String), label_values Array(String), process_keys Array(String),"
        " pythons Array(String)",
        "id",
    ),
    "samples": (
        "hour UInt32, time UInt32, level Int8, source UInt64, id UInt64, site UInt64, cell UInt8, importance Float32,"
        " weight Float32, variance Float32, samples Float32, doubt Float32, swing Float32",
        "level, hour, source, id",
    ),
    "windows": (
        "time UInt32, source UInt64, id UInt64, started Float64, elapsed Float64, entries UInt32, importance Float64,"
        " dropped UInt32",
        "time, source, id",
    ),
}
#: In the order of `digest.Sum`.
SUMS = ("weight", "variance", "samples", "doubt", "swing")
_TYPES = {
    "UInt8": "u1",
    "Int8": "i1",
    "UInt16": "<u2",
    "UInt32": "<u4",
    "UInt64": "<u8",
    "Float32": "<f4",
    "Float64": "<f8",
}


def row_type(columns: str) -> "np.dtype[np.void]":
    """Of the format RowBinary."""
    return np.dtype([(name, _TYPES[kind]) for name, kind in map(str.split, columns.split(","))])


def stored_row(table: str) -> "np.dtype[np.void]":
    return row_type(f"day UInt16, {TABLES[table][0]}")


def creation(database: str) -> list[str]:
    return [
        f"CREATE TABLE IF NOT EXISTS {database}.{name} (day UInt16, {columns})"
        f" ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY ({key})"
        for name, (columns, key) in TABLES.items()
    ]
