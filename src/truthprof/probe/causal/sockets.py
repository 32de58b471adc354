"""Tells the sockets that lead to the program itself from those that lead outside."""

import os
import struct
from typing import Any

from .actor import Ending
from .board import Board

_LISTENS, _CALLED = 1, 2
_AF_UNIX, _SOL_SOCKET, _SO_PEERCRED = 1, 1, 17
_THIS_HOST = ("127.", "localhost", "::1", "::ffff:127.", "0.0.0.0")


def note_listener(board: Board, socket: Any) -> None:
    if isinstance(address := socket.getsockname(), tuple) and _is_port(address[1]):
        board.ports[address[1]] |= _LISTENS


def note_call(board: Board, address: Any) -> None:
    if isinstance(address, tuple) and len(address) > 1 and _is_port(address[1]) and _is_here(address[0]):
        board.ports[address[1]] |= _CALLED


def ending_for(board: Board, socket: Any) -> Ending:
    """How a wait for this socket will end, unless it times out."""
    try:
        if socket.family == _AF_UNIX:
            pid = struct.unpack("3i", socket.getsockopt(_SOL_SOCKET, _SO_PEERCRED, 12))[0]
            if not board.has_process(pid):
                return Ending.OUTSIDE
            return Ending.ANSWERED if socket.getpeername() else Ending.WOKEN
        if board.ports[socket.getsockname()[1]] == _LISTENS | _CALLED:
            return Ending.WOKEN
        host, port, *_ = socket.getpeername()
        return Ending.ANSWERED if board.ports[port] & _LISTENS and _is_here(host) else Ending.OUTSIDE
    except (OSError, TypeError, IndexError, ValueError):
        return Ending.OUTSIDE


def ending_for_descriptor(board: Board, descriptor: int) -> Ending:
    import _socket

    if _socket.getdefaulttimeout() is not None and os.get_blocking(descriptor):
        return Ending.OUTSIDE  # To look at it would make it non-blocking.
    try:
        socket: Any = _socket.socket(fileno=descriptor)
    except OSError:
        return Ending.OUTSIDE
    try:
        return ending_for(board, socket)
    finally:
        socket.detach()


def _is_port(port: Any) -> bool:
    return isinstance(port, int) and 0 <= port < 1 << 16


def _is_here(host: Any) -> bool:
    return isinstance(host, str) and (not host or host.startswith(_THIS_HOST))
