"""Another tool's file, unpacked and ready to be recognised."""

import codecs
import contextlib
import io
import sys
from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

import msgspec

Shape = TypeVar("Shape")

_HEAD_SIZE = 1 << 16
_JSON_DEPTH = 8000


class Unreadable(Exception):
    """What is wrong with a file. The loader adds the file's name and format."""


class Source:
    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self.data = data.removeprefix(codecs.BOM_UTF8)

    def lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(_as_text(self.data), 1)

    @cached_property
    def first_lines(self) -> list[str]:
        """Those that are neither blank nor comments."""
        lines = (line.strip() for line in _as_text(self.data[:_HEAD_SIZE]))
        return [line for line in lines if line and not line.startswith("#")]

    @cached_property
    def json_keys(self) -> set[str]:
        """Empty unless this is a JSON object."""
        if not self.data[:_HEAD_SIZE].translate(None, b" \t\r\n").startswith(b'{"'):
            return set()
        return set(self.json(dict[str, msgspec.Raw]))

    def json(self, shape: type[Shape]) -> Shape:
        try:
            with _deeper_recursion():
                return msgspec.json.decode(self.data, type=shape)
        except RecursionError:
            raise Unreadable("its JSON is nested too deeply") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Unreadable(str(error)) from None


def _as_text(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", errors="backslashreplace")


@contextlib.contextmanager
def _deeper_recursion() -> Iterator[None]:
    """pyinstrument nests two levels for each frame."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _JSON_DEPTH))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
