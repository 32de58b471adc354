"""Targets for short texts: the values of options, the names of native functions, and source files."""

import os
from collections.abc import Callable

import click

from fuzz.files import scratch_file
from fuzz.target import Target
from truthprof.cli import fleet, shared
from truthprof.errors import TruthprofError
from truthprof.fleet.clickhouse.connection import parse_address
from truthprof.formats.python_source import read_source
from truthprof.target.symbols import demangle

_OPTIONS: dict[Callable[[str], object], bytes] = {
    shared.pattern: rb"(?i)^main|a\.py:3{1,2}",
    shared.label: b"route=/",
    shared.unit_size: b"2.5ms",
    shared.heap_mean: b"64KiB",
    fleet.span: b"1.5h",
    fleet.moment: b"2027-01-05T14:30+01:00",
    parse_address: b"clickhouse://me:secret@a:8123,b/profiles?cluster=main&keep=7d",  # It does not connect.
}
_SYMBOLS = [
    b"_ZN4shop4CartIiE3addERKi.cold.1",
    b"_ZN4shop4cart3add17h0123456789abcdefE",
    b"_RNvNtCs1234_4shop4cart3add",
    b"__pyx_pw_4shop_4Cart_3add",
]


def _check_option(data: bytes) -> bool:
    """Its first byte picks the parser."""
    parse = list(_OPTIONS)[sum(data[:1]) % len(_OPTIONS)]
    try:
        parse(os.fsdecode(data[1:]))
    except (click.BadParameter, TruthprofError):
        return False
    return True


def _check_symbol(data: bytes) -> bool:
    return demangle(symbol := os.fsdecode(data)) != symbol


def _check_source(data: bytes) -> bool:
    with scratch_file() as path:
        path.write_bytes(data)
        return read_source(path) is not None


TARGETS = {
    "options": Target(lambda: [bytes([n]) + seed for n, seed in enumerate(_OPTIONS.values())], _check_option),
    "symbols": Target(lambda: _SYMBOLS, _check_symbol),
    "source": Target(lambda: [b"# coding: latin-1\r\nname = '\xe9'\n"], _check_source),
}
