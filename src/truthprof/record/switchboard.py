"""Answers the calls that probes make through `probe.line`, in a thread of its own, while the caller stands still."""

import contextlib
import selectors
import socket
import struct
import sys
import threading
from collections.abc import Callable
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.probe.line import LONGEST_MESSAGE, address_of, lineage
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
    def __init__(self, ancestor: int, priority: Priority) -> None:
        """Serves `ancestor` and its descendants. Their calls wait until `start`."""
        self.handlers: dict[str, Handler] = {}
        self._ancestor, self._priority, self._family = ancestor, priority, set[int]()
        self._closing = False
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        #: False if another recorder has the same family.
        self.listening = False
        with contextlib.suppress(OSError):
            self._socket.bind(address_of(ancestor))
            self._socket.listen(socket.SOMAXCONN)
            self.listening = True

    def start(self) -> None:
        if self.listening:
            self._thread.start()

    def close(self) -> None:
        """Returns when no handler is running, or will run."""
        if self._thread.is_alive():
            self._closing = True
            self._socket.shutdown(socket.SHUT_RDWR)
            self._thread.join()
        self._socket.close()

    def _serve(self) -> None:
        become_punctual(self._priority)  # The threads that handlers start inherit it.
        # A caller may lose the GIL before it speaks, to another that then waits for us. So none is waited for.
        with selectors.PollSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            while not self._closing:
                for key, _ in selector.select():
                    with contextlib.suppress(*_FAILED_CALLS):
                        if key.data:
                            with selector.unregister(key.fileobj).data as connection:
                                self._answer(connection)
                        else:
                            self._admit(selector, self._socket.accept()[0])
            for key in selector.get_map().values():
                if key.data:
                    key.data.close()

    def _admit(self, selector: selectors.BaseSelector, connection: socket.socket) -> None:
        if (pid := _caller(connection)) not in self._family:
            if self._ancestor not in lineage(pid):
                connection.close()
                return
            self._family = {pid, *self._family} if len(self._family) < _MOST_KNOWN else {pid}
            sys.setswitchinterval(_SWITCH_INTERVAL)
        selector.register(connection, selectors.EVENT_READ, connection)

    def _answer(self, connection: socket.socket) -> None:
        topic, state, message = connection.recv(LONGEST_MESSAGE).split(b" ", 2)
        if handler := self.handlers.get(topic.decode()):
            connection.send(handler(Call(_caller(connection), int(state), message)), socket.MSG_NOSIGNAL)


def _caller(connection: socket.socket) -> int:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(credentials)[0])
