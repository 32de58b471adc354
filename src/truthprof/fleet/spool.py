"""Keeps each window on disk until every destination has it, within a limit, and counts what is lost."""

import contextlib
import fcntl
import random
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from truthprof.errors import TruthprofError
from truthprof.fleet.destination import Destination, Rejected, Unavailable
from truthprof.fleet.folder import Folder, Limits, name_of
from truthprof.model.digest import Digest

#: Seconds between tries.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60


class _Outbox:
    """A folder with an empty file for each window that one destination lacks. It outlives the agent."""

    def __init__(self, folder: Folder, destination: Destination) -> None:
        self.destination = destination
        self.path = folder.path / f".outbox-{zlib.crc32(destination.name.encode()):08x}"
        self.news = threading.Event()
        self.path.mkdir(exist_ok=True)

    def pending(self) -> list[Path]:
        return sorted(self.path.glob("*.tprof"))


class Spool:
    def __init__(
        self,
        folder: Folder,
        limits: Limits,
        store: Destination | None,
        others: Sequence[Destination],
        complain: Callable[[str], None],
    ) -> None:
        """With no `store`, the folder is the store, and keeps its windows when they have been delivered."""
        self._folder, self._limits, self._store, self._complain = folder, limits, store, complain
        self._outboxes = [_Outbox(folder, destination) for destination in [*filter(None, [store]), *others]]
        self._writing, self._closing = threading.Lock(), threading.Event()
        #: Its size is the number of windows that the store will never get, and has not been told of.
        self._losses = folder.path / ".dropped"
        self._unwritten = 0
        self.written = self.dropped = 0
        folder.remove_abandoned()
        self._couriers = [threading.Thread(target=self._carry, args=[box], daemon=True) for box in self._outboxes]
        for courier in self._couriers:
            courier.start()

    def add(self, window: Digest) -> None:
        with self._writing:
            try:
                self._trim()
                lost = self._losses.stat().st_size if self._losses.exists() else 0
                for outbox in self._outboxes:  # First, so that no kill leaves a window that is owed to nobody.
                    outbox.path.mkdir(parents=True, exist_ok=True)
                    (outbox.path / name_of(window)).touch()
                self._folder.deliver(replace(window, dropped=lost + self._unwritten))
                self._losses.unlink(missing_ok=True)
                self.written, self._unwritten = self.written + 1, 0
            except (OSError, TruthprofError) as error:
                self._unwritten += 1
                self._count_loss(f"it could not be spooled: {error}")
        for outbox in self._outboxes:
            outbox.news.set()

    def close(self, patience: float) -> int:
        """Tries once more to deliver. Gives the number of windows that are left for the next agent."""
        self._closing.set()
        deadline = time.monotonic() + patience
        for outbox, courier in zip(self._outboxes, self._couriers, strict=True):
            outbox.news.set()
            courier.join(max(deadline - time.monotonic(), 0))
        with self._writing, contextlib.suppress(OSError):
            self._trim()
        return len({entry.name for outbox in self._outboxes for entry in outbox.pending()})

    def _trim(self) -> None:
        for name in self._folder.excess(self._limits):
            for outbox in self._outboxes:
                if (outbox.path / name).exists():
                    self._drop(outbox, name, "the spool is at its limit")
            self._folder.remove(name)

    def _carry(self, outbox: _Outbox) -> None:
        pause, last_try = _FIRST_PAUSE, False
        while not last_try:
            last_try = self._closing.is_set()
            outbox.news.clear()
            try:
                for entry in outbox.pending():
                    self._deliver(outbox, entry)
                    pause = _FIRST_PAUSE
            except (OSError, TruthprofError) as error:
                if pause == _FIRST_PAUSE:
                    self._complain(f"{error}; windows are kept, and delivered later")
                asked = error.retry_after if isinstance(error, Unavailable) else 0
                # At random, so that a fleet does not come back all at once.
                self._closing.wait(max(pause * random.uniform(0.5, 1), asked))
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                if not self._closing.is_set():
                    outbox.news.wait()

    def _deliver(self, outbox: _Outbox, entry: Path) -> None:
        with contextlib.suppress(FileNotFoundError, BlockingIOError), entry.open("rb") as claim:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Another agent may share the spool.
            with self._writing:
                if not entry.exists():
                    return
                try:
                    window = self._folder.read(entry.name)
                except FileNotFoundError:  # Its agent was killed before it had written it.
                    entry.unlink()
                    return
                except TruthprofError as error:
                    self._drop(outbox, entry.name, str(error).partition(";")[0])
                    return
            try:
                outbox.destination.deliver(window)
            except Rejected as error:
                with self._writing:
                    self._drop(outbox, entry.name, str(error), window.dropped)
            entry.unlink(missing_ok=True)
            if self._store and not any(self._folder.path.glob(f".outbox-*/{entry.name}")):
                self._folder.remove(entry.name)

    def _drop(self, outbox: _Outbox, name: str, reason: str, carried: int | None = None) -> None:
        if outbox.destination is self._store:
            if carried is None:  # The count that it was to bring must not be lost with it.
                carried = 0
                with contextlib.suppress(OSError, TruthprofError):
                    carried = self._folder.read(name).dropped
            with self._losses.open("ab") as losses:
                losses.write(b"." * (1 + carried))
        (outbox.path / name).unlink(missing_ok=True)
        self._count_loss(f"it never reached {outbox.destination.name}: {reason}")

    def _count_loss(self, reason: str) -> None:
        self.dropped += 1
        self._complain(f"dropped a window ({self.dropped:,} so far): {reason}")
