"""Runs the live view in a process of its own, beside the recorder, and keeps the program's output off its screen."""

import contextlib
import os
import select
import shutil
import signal
import sys
import tempfile
import termios
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from truthprof.cli.recording import open_output
from truthprof.errors import TruthprofError
from truthprof.formats.tprof.blocks import read_blocks
from truthprof.formats.tprof.schema import HEADER, Block
from truthprof.formats.tprof.writer import Writer
from truthprof.record.kernel import OUR_NAME, name_this_process
from truthprof.record.launch import FORWARDED
from truthprof.record.output import Output

if TYPE_CHECKING:
    from truthprof.model.profile import Profile

_TAIL = 2000


def find_terminal() -> int | None:
    """The first of stderr and stdout that is a terminal able to show the view."""
    return None if os.environ.get("TERM") == "dumb" else next(filter(os.isatty, (2, 1)), None)


@contextlib.contextmanager
def live_view(terminal: int, recording: Output, title: str, launching: bool) -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether the user has closed the view. On leaving, the terminal is as it was."""
    (ended, end), (closed, close) = os.pipe(), os.pipe()
    stand_in = _StandIn(terminal) if launching else None
    if not os.fork():
        try:
            os.close(end)
            _view(terminal, _RecordingFeed(recording.readable(), title, ended, stand_in), close)
        finally:
            os._exit(0)
    os.close(ended)
    os.close(close)
    try:
        with stand_in.in_place() if stand_in else contextlib.nullcontext():
            yield lambda: _is_readable(closed)
    finally:
        os.close(end)
        os.read(closed, 1)


class _StandIn:
    """A pseudo-terminal for the program. What it prints is held while the view is up, and then shown in full."""

    def __init__(self, terminal: int) -> None:
        self._master, self._slave = os.openpty()
        self._replaced = [fd for fd in (0, 1, 2) if os.isatty(fd) and os.path.sameopenfile(fd, terminal)]
        termios.tcsetwinsize(self._slave, termios.tcgetwinsize(terminal))
        # The real terminal echoes and turns newlines into returns, and this one must not do so again.
        modes = termios.tcgetattr(self._slave)
        modes[1] &= ~termios.OPOST
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(self._slave, termios.TCSANOW, modes)
        self.tail = b""

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        real = os.dup(2)
        for descriptor in self._replaced:
            os.dup2(self._slave, descriptor)
        os.close(self._master)
        os.close(self._slave)
        try:
            yield
        finally:
            os.dup2(real, 2)

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        os.close(self._slave)
        stop = threading.Event()
        with tempfile.TemporaryFile() as held:

            def hold() -> None:
                while not stop.is_set():
                    held.write(data := self._read(0.05))
                    self.tail = (self.tail + data)[-_TAIL:]
                    stop.wait(0 if data else 0.01)

            holder = threading.Thread(target=hold)
            holder.start()
            try:
                yield
            finally:
                stop.set()
                holder.join()
                held.seek(0)
                shutil.copyfileobj(held, sys.stdout.buffer)
                sys.stdout.buffer.flush()

    def relay(self, ended: int, close: int) -> None:
        """Both ways until the program ends; then whatever its descendants still print."""
        sources = [self._master, ended, *[0] * (0 in self._replaced)]
        while True:
            ready = select.select(sources, [], [])[0]
            if self._master in ready:
                if not (data := self._read(0)):
                    return
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            if 0 in ready:
                os.write(self._master, os.read(0, 4096) or b"\x04")
            if ended in ready and not _is_readable(self._master):
                sources = [self._master]
                os.close(close)

    def _read(self, patience: float) -> bytes:
        with contextlib.suppress(OSError):  # Nobody has the other end any more.
            if select.select([self._master], [], [], patience)[0]:
                return os.read(self._master, 1 << 16)
        return b""


class _RecordingFeed:
    def __init__(self, path: Path, title: str, ended: int, stand_in: _StandIn | None) -> None:
        from truthprof.formats.tprof.reader import Recording

        self.ended, self.stand_in = ended, stand_in
        self._path, self._title = path, title
        self._recording = Recording(path.open("rb", buffering=0), path)

    def read(self) -> "Profile | None":
        profile = self._recording.read() if self._path.stat().st_size > HEADER.size else None
        return profile if profile and len(profile.samples) else None

    def save(self) -> str:
        copy = open_output(None, self._title)
        try:
            with self._path.open("rb") as file:
                writer = Writer(copy.descriptor)
                for block in read_blocks(file, self._path, salvage=False):
                    writer.append(block)
                writer.append(Block(finished=True))
            copy.keep(succeeded=False)  # So it takes a free name, and not that of a recording under way.
        except OSError as error:
            copy.discard()
            raise TruthprofError(f"cannot save: {error.strerror}") from None
        finally:
            os.close(copy.descriptor)
        return f"saved as {copy.path}"

    def output(self) -> str:
        return self.stand_in.tail.decode(errors="replace") if self.stand_in else ""

    def has_ended(self) -> bool:
        return _is_readable(self.ended)

    def interrupt(self) -> bool:
        if self.stand_in:
            os.killpg(0, signal.SIGINT)  # As the terminal would.
        return bool(self.stand_in)


def _view(terminal: int, feed: _RecordingFeed, close: int) -> None:
    name_this_process(OUR_NAME + b"viewer")
    os.nice(10)
    for number in FORWARDED - {signal.SIGHUP}:  # They are for the program. We end when the recorder does.
        signal.signal(number, signal.SIG_IGN)
    for descriptor in (0, 1, 2):
        os.dup2(terminal, descriptor)
    with feed.stand_in.holding() if feed.stand_in else contextlib.nullcontext():
        try:
            from truthprof.views.live import LiveView

            LiveView(feed).run()
        except Exception:  # The program's output must still get through.
            traceback.print_exc()
    if feed.stand_in:
        feed.stand_in.relay(feed.ended, close)


def _is_readable(descriptor: int) -> bool:
    return bool(select.select([descriptor], [], [], 0)[0])
