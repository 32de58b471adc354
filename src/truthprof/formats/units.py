"""The units that other tools' files name."""

import re

from truthprof.model.vocabulary import Unit

_TIMES = {
    1e-9: ("ns", "nanosecond"),
    1e-6: ("us", "µs", "μs", "microsecond"),
    1e-3: ("ms", "millisecond"),
    1.0: ("s", "sec", "second"),
}
_BYTES = {"b": 1, "byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
_SIZE = re.compile(r"(\d{1,12}(?:\.\d{1,12})?)? ?([^\W\d]+)")
#: For formats that hold only whole numbers: what to multiply each unit by, and the name of the result.
FINE_UNITS: dict[Unit, tuple[float, str]] = {
    "seconds": (1e9, "nanoseconds"),
    "bytes": (1, "bytes"),
    "count": (1, "count"),
}


def parse_size(text: str) -> tuple[float, Unit] | None:
    """`10ms` gives 0.01 seconds. None for anything but a time or a number of bytes."""
    found = _SIZE.fullmatch(text.strip().lower())
    if not found or not (number := float(found[1] or 1)):
        return None
    spellings = {found[2], found[2].removesuffix("s")}
    if known := spellings & _BYTES.keys():
        return number * _BYTES[known.pop()], "bytes"
    return next(((number * size, "seconds") for size, names in _TIMES.items() if spellings & set(names)), None)


def parse_bytes(text: str) -> float | None:
    """As typed in an option, where `4096` is in bytes and `64k` means 64KiB."""
    ending = "b" if text[-1:].isdecimal() else "ib" * text.lower().endswith(("k", "m", "g"))
    size, unit = parse_size(text + ending) or (0, "")
    return size if unit == "bytes" else None


def size_or_count(text: str) -> tuple[float, Unit]:
    return parse_size(text) or (1, "count")
