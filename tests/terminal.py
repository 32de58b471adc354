"""A real pseudo-terminal, with an emulator to say what is on its screen."""

import contextlib
import fcntl
import os
import re
import select
import termios
import time

import pyte
from harness import PATIENCE


class Terminal:
    def __init__(self, lab, *command, columns=120, rows=35, **variables):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (rows, columns))
        self.modes_at_start = termios.tcgetattr(slave)
        self._screen = pyte.Screen(columns, rows)
        self._emulator = pyte.ByteStream(self._screen)
        self.received = b""
        unwanted = ("COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR")
        environment = {name: value for name, value in lab.environment.items() if name not in unwanted}
        self.process = lab.start(
            *command,
            **dict.fromkeys(["stdin", "stdout", "stderr"], slave),
            env=environment | {"TERM": "xterm-256color"} | variables,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self._slave = slave

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self._screen.display)

    @property
    def after_the_view(self):
        return self.received.rpartition(b"\x1b[?1049l")[2].decode(errors="replace")

    def press(self, keys):
        os.write(self._master, keys.encode())

    def wait_for(self, present, absent=r"(?!)"):
        self._read_until(lambda: re.search(present, self.text) and not re.search(absent, self.text))

    def finish(self):
        """Its exit status. It must leave the terminal as it found it."""
        self._read_until(lambda: self.process.poll() is not None)
        while self._read():
            pass
        assert termios.tcgetattr(self._slave) == self.modes_at_start
        assert b"Traceback" not in self.received, self.received[-3000:]
        os.close(self._slave)
        os.close(self._master)
        return self.process.returncode

    def _read_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.text
            self._read()

    def _read(self):
        with contextlib.suppress(OSError):
            if select.select([self._master], [], [], 0.05)[0]:
                self.received += (data := os.read(self._master, 1 << 16))
                self._emulator.feed(re.sub(rb"\x1b\[[<>=?][\d;]*(u|\$p)", b"", data))  # Queries that it does not know.
                return True
        return False
