"""Lets the sampler send without waiting for a recorder that is behind, as when it reads a library's symbols."""

import mmap
import pickle
import socket
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

#: Some seconds of native stacks. Only what is used takes memory, and beyond it the sender waits after all.
_ROOM = 64 << 20
#: From here on, messages are made lighter.
_CROWDED = _ROOM // 2
#: The room starts with a word that says where the last message that was taken from it ended.
_WORD = 8


class _End(Connection):
    def __init__(self, end: socket.socket, room: mmap.mmap) -> None:
        super().__init__(end.detach())
        self._room, self._taken_until = room, memoryview(room)[:_WORD].cast("Q")


class _Sending(_End):
    def __init__(self, end: socket.socket, room: mmap.mmap, lighten: Callable[[Any], object]) -> None:
        super().__init__(end, room)
        self._lighten, self._sent_until = lighten, 0

    def send(self, obj: Any) -> None:
        if self._taken_until[0] == self._sent_until:
            self._taken_until[0] = self._sent_until = _WORD
        data = pickle.dumps(self._lighten(obj) if self._sent_until > _CROWDED else obj)
        place = slice(self._sent_until, self._sent_until + len(data))
        if place.stop > _ROOM:
            self.send_bytes(data)
        else:
            self._room[place], self._sent_until = data, place.stop
            super().send(place)


class _Receiving(_End):
    def recv(self) -> Any:
        if isinstance(message := super().recv(), slice):
            data, self._taken_until[0] = self._room[message], message.stop
            return pickle.loads(data)
        return message


def roomy_pipe(lighten: Callable[[Any], object]) -> tuple[Connection, Connection]:
    """For use across a fork. What the second end sends lies in shared memory, and the socket says only where."""
    room, (first, second) = mmap.mmap(-1, _ROOM), socket.socketpair()
    return _Receiving(first, room), _Sending(second, room, lighten)
