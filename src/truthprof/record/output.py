"""Where a recording goes, so that no run can destroy an earlier one by failing."""

import itertools
import os
import tempfile
from pathlib import Path

from truthprof.errors import TruthprofError
from truthprof.formats.tprof.schema import is_recording


class Output:
    """If the name is taken, the recording starts under another, and claims it only once it is under way."""

    def __init__(self, path: Path, replace: bool) -> None:
        """With `replace`, a run that succeeds deletes the recording that was at `path`."""
        #: Where the recording is now; None if it is to be thrown away.
        self.path: Path | None = None
        #: Where the earlier recording has been moved to.
        self.earlier: Path | None = None
        self._replace = replace
        self._wanted = Path(os.path.realpath(path)) if path.is_symlink() else path
        try:
            if self._wanted == Path(os.devnull):
                self.descriptor, nameless = tempfile.mkstemp()
                Path(nameless).unlink()
            elif self._wanted.exists():
                self._refuse_other_files()
                name = f"{self._wanted.stem}."
                self.descriptor, part = tempfile.mkstemp(".part.tprof", name, self._wanted.parent)
                self.path = Path(part)
            else:
                self.descriptor = os.open(self._wanted, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
                self.path = self._wanted
        except OSError as error:
            raise TruthprofError(f"cannot write {path}: {error.strerror}") from None

    def readable(self) -> Path:
        """The recording, even if the program has since moved or deleted it."""
        return Path(f"/proc/self/fd/{self.descriptor}")

    def claim_name(self) -> None:
        if self.path and self.path != self._wanted:
            if self._wanted.exists() and self._wanted.stat().st_size:
                self.earlier = self._wanted.rename(self._free_name())
            self.path = self.path.rename(self._wanted)

    def keep(self, succeeded: bool) -> None:
        if succeeded:
            self.claim_name()
            if self._replace and self.earlier:
                self.earlier.unlink(missing_ok=True)
                self.earlier = None
        elif self.path and self.path != self._wanted:
            self.path = self.path.rename(self._free_name())

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
            self.path = None

    def _free_name(self) -> Path:
        names = (self._wanted.with_stem(f"{self._wanted.stem}.{number}") for number in itertools.count(1))
        return next(name for name in names if not os.path.lexists(name))

    def _refuse_other_files(self) -> None:
        if not (is_recording(self._wanted) or (self._wanted.is_file() and not self._wanted.stat().st_size)):
            raise TruthprofError(f"{self._wanted} exists and is not a recording; choose another name with -o")
