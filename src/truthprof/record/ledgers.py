"""Reads the pages that `probe.ledger` keeps, and says what has changed in them."""

import contextlib
import fcntl
import os
import tempfile
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from truthprof.errors import TruthprofError
from truthprof.probe.ledger import HEADER_WORDS, SEPARATOR, WORD

#: A page there is never written back to a disk, which would stall the program.
_IN_MEMORY, _ROOM_WANTED = "/dev/shm", 32 << 20


class Entry(NamedTuple):
    pid: int
    key: list[str]
    cells: "array[int]"
    #: As they were at the last reading; zeros for a new entry.
    before: "array[int]"


class Ledgers:
    def __init__(self) -> None:
        try:
            self._folder = tempfile.TemporaryDirectory(
                prefix="truthprof-", dir=_IN_MEMORY if _has_room(_IN_MEMORY) else None, ignore_cleanup_errors=True
            )
        except OSError as error:
            raise TruthprofError(f"cannot make a folder for the counts: {error.strerror}") from None
        self.folder = self._folder.name
        self._earlier: dict[Path, array[int]] = {}

    def changes(self, in_use_too: bool) -> Iterator[Entry]:
        """A page that no process has mapped any more is read for the last time, and deleted."""
        for path in Path(self.folder).glob("[0-9]*-*"):
            with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
                # It is locked before it is given a size.
                is_done = os.fstat(file.fileno()).st_size > 0 and _is_unlocked(file)
                if is_done or in_use_too:
                    words = array("q", file.read())
                    yield from _changed(int(path.name.partition("-")[0]), words, self._earlier.pop(path, array("q")))
                    if is_done:
                        path.unlink()
                    else:
                        self._earlier[path] = words

    def close(self) -> None:
        self._folder.cleanup()


def _has_room(folder: str) -> bool:
    if not os.access(folder, os.W_OK):
        return False
    facts = os.statvfs(folder)
    return facts.f_bavail * facts.f_frsize >= _ROOM_WANTED


def _is_unlocked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _changed(pid: int, words: "array[int]", earlier: "array[int]") -> Iterator[Entry]:
    at = 0
    while at + HEADER_WORDS < len(words) and words[at + 1] > HEADER_WORDS:
        length, end = words[at], at + words[at + 1]
        start = at + HEADER_WORDS - length // -WORD
        if end > len(words) or start > end:  # The program has written over it.
            return
        if length > 0 and words[at:end] != earlier[at:end]:
            key = words[at + HEADER_WORDS : start].tobytes()[:length].decode(errors="surrogatepass")
            is_known = at < len(earlier) and earlier[at] > 0
            before = earlier[start:end] if is_known else array("q", bytes(WORD * (end - start)))
            yield Entry(pid, key.split(SEPARATOR), words[start:end], before)
        at = end
