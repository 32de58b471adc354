"""Answers the calls that probes make through `probe.line`, in a thread of its own, while the caller stands still."""

import contextlib
import os
import selectors
import socket
import struct
import sys
import threading
from collections.abc import Callable
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.probe.line import LONGEST_MESSAGE, lineage
from truthprof.record.options import Priority
from truthprof.record.priority import become_punctual
from truthprof.target.memory import Unreadable

_CREDENTIALS = struct.Struct("3i")
#: A caller waits while another of our threads has the GIL. Much less, and a busy machine delays each handover more.
_SWITCH_INTERVAL = 500e-6
_MOST_KNOWN = 4096
#: The caller has gone, talks nonsense or cannot be read; or no thread can be started for it.
_FAILED_CALLS = (OSError, ValueError, struct.error, Unreadable, TruthprofError, RuntimeError)


class Call(NamedTuple):
    pid: int
    #: The address of the caller's thread state.
    state: int
    message: bytes


#: Gives the answer, which must not be empty. It runs beside the recorder's loop, so it leaves the encoder alone.
Handler = Callable[[Call], bytes]


class Switchboard:
    def __init__(self, priority: Priority) -> None:
        """Calls wait until `start`."""
        self.handlers: dict[str, Handler] = {}
        #: By the process whose family each is for.
        self.listening: dict[int, socket.socket] = {}
        self._priority, self._family = priority, set[int]()
        self._closing = False
        self._selector = selectors.EpollSelector()  # It heeds a socket that is added during a wait.
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._alarm = os.eventfd(0)
        self._selector.register(self._alarm, selectors.EVENT_READ)

    def listen(self, ancestor: int, address: bytes) -> None:
        """Serves `ancestor` and its descendants, unless another recorder has the address."""
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        try:
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
        except OSError:
            listener.close()
            return
        self.listening[ancestor] = listener
        self._selector.register(listener, selectors.EVENT_READ, (listener, ancestor))

    def hang_up(self, ancestor: int) -> None:
        if listener := self.listening.pop(ancestor, None):
            self._selector.unregister(listener)
            listener.shutdown(socket.SHUT_RDWR)  # The sampler may have a copy.
            listener.close()

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Returns when no handler is running, or will run."""
        if self._closing:
            return
        self._closing = True
        os.eventfd_write(self._alarm, 1)
        if self._thread.is_alive():
            self._thread.join()
        for ancestor in list(self.listening):
            self.hang_up(ancestor)
        for key in self._selector.get_map().values():
            if key.data:
                key.data[0].close()
        self._selector.close()
        os.close(self._alarm)

    def _serve(self) -> None:
        become_punctual(self._priority)  # The threads that handlers start inherit it.
        # A caller may lose the GIL before it speaks, to another that then waits for us. So none is waited for.
        while not self._closing:
            for connection, ancestor in [key.data for key, _ in self._selector.select() if key.data]:
                with contextlib.suppress(*_FAILED_CALLS):
                    if ancestor:
                        self._admit(connection.accept()[0], ancestor)
                    else:
                        self._selector.unregister(connection)
                        with connection:
                            self._answer(connection)

    def _admit(self, connection: socket.socket, ancestor: int) -> None:
        if (pid := _caller(connection)) not in self._family:
            if ancestor not in lineage(pid):
                connection.close()
                return
            self._family = {pid, *self._family} if len(self._family) < _MOST_KNOWN else {pid}
            sys.setswitchinterval(_SWITCH_INTERVAL)
        self._selector.register(connection, selectors.EVENT_READ, (connection, 0))

    def _answer(self, connection: socket.socket) -> None:
        topic, state, message = connection.recv(LONGEST_MESSAGE).split(b" ", 2)
        if handler := self.handlers.get(topic.decode()):
            connection.send(handler(Call(_caller(connection), int(state), message)), socket.MSG_NOSIGNAL)


def _caller(connection: socket.socket) -> int:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(credentials)[0])
