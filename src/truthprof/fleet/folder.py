"""A store that is a folder of windows. Each appears whole or not at all, so it can be read while it is written."""

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.fleet.question import Answer, Question
from truthprof.formats.tprof.digests import write_digest
from truthprof.formats.tprof.reader import Recording
from truthprof.model.digest import Digest

#: When it ended, and its id. No other file in the folder is read or removed.
_NAME, _STAMP = re.compile(r"(\d{8}T\d{6}Z)-([0-9a-f]{16})\.tprof"), "%Y%m%dT%H%M%SZ"
_UNFINISHED, _ABANDONED_AFTER = ".window-", 3600


class Limits(NamedTuple):
    seconds: float
    size: int


def name_of(window: Digest) -> str:
    return f"{datetime.fromtimestamp(window.stamp, UTC).strftime(_STAMP)}-{window.id:016x}.tprof"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        #: By name, when each window was stored and its size.
        self._sizes: dict[str, tuple[float, int]] = {}

    def create(self) -> None:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise TruthprofError(f"cannot write in {self.path}: {error.strerror}") from None

    def deliver(self, window: Digest) -> None:
        try:
            descriptor, unfinished = tempfile.mkstemp(prefix=_UNFINISHED, dir=self.path)
            try:
                write_digest(window, descriptor)
                os.fchmod(descriptor, self.path.stat().st_mode & 0o644)  # Whoever may read the folder.
                os.fsync(descriptor)
                Path(unfinished).rename(self.path / name_of(window))
            finally:
                os.close(descriptor)
                Path(unfinished).unlink(missing_ok=True)
        except OSError as error:
            raise TruthprofError(f"cannot write in {self.path}: {error.strerror}") from None

    def read(self, name: str) -> Digest:
        """Raises FileNotFoundError if it has been removed."""
        path = self.path / name
        with path.open("rb") as file:
            if not isinstance(window := Recording(file, path).read_as_stored(), Digest):
                raise TruthprofError(f"{path} is not a window of an agent")
            return window

    def ask(self, question: Question) -> Answer:
        answer = Answer(question)
        try:
            for name in self._names():
                if question.covers(datetime.strptime(name[:16], _STAMP).replace(tzinfo=UTC).timestamp()):
                    try:
                        answer.add_window(self.read(name))
                    except FileNotFoundError:
                        pass
                    except TruthprofError as error:
                        answer.notes.append(f"Left out: {str(error).partition(';')[0]}.")
        except OSError as error:
            raise TruthprofError(f"cannot read {error.filename}: {error.strerror}") from None
        return answer

    def excess(self, limits: Limits) -> Iterator[str]:
        """The windows to remove, those that were stored first coming first. The last one stays."""
        sizes, now = {}, time.time()
        for name in self._names():
            with contextlib.suppress(FileNotFoundError):
                if name not in self._sizes:
                    found = (self.path / name).stat()
                    self._sizes[name] = found.st_mtime, found.st_size
                sizes[name] = self._sizes[name]
        self._sizes, total = sizes, sum(size for _, size in sizes.values())
        for name in sorted(sizes, key=sizes.__getitem__)[:-1]:
            stored, size = sizes[name]
            if total <= limits.size and now - stored <= limits.seconds:
                return
            total -= size
            yield name

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def remove_abandoned(self) -> None:
        """What an agent was writing when it was killed."""
        for path in self.path.glob(f"{_UNFINISHED}*"):
            with contextlib.suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                    path.unlink()

    def _names(self) -> list[str]:
        return sorted(filter(_NAME.fullmatch, os.listdir(self.path)))  # noqa: PTH208 (there are thousands)
