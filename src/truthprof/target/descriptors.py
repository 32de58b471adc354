"""Names what another process's file descriptors refer to."""

import contextlib
import ctypes
import os
import socket
import struct

from truthprof.target.procfs import read_proc

_PIDFD_OPEN, _PIDFD_GETFD = 434, 438  # The same on every architecture.
_SO_PEERNAME = 28
_FIRST_EPHEMERAL_PORT = 32768
_MOST_SOCKETS = 1024
_syscall = ctypes.PyDLL(None).syscall


class Descriptors:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._sockets: dict[str, str] = {}
        self._may_borrow: bool | None = None

    def name(self, descriptor: int) -> str:
        """A file's path or a socket's peer. Empty if it has been closed."""
        try:
            target = os.readlink(f"/proc/{self._pid}/fd/{descriptor}")  # noqa: PTH115 (four times faster)
        except OSError:
            return ""
        if target.startswith("socket:"):
            return self._sockets.get(target) or self._socket(descriptor, target)
        return "a pipe" if target.startswith("pipe:") else target.removeprefix("anon_inode:")

    def _socket(self, descriptor: int, inode: str) -> str:
        """The kernel's tables take milliseconds to list, so a copy of the descriptor is asked instead."""
        name = ""
        with contextlib.suppress(OSError):
            if self._may_borrow is None:  # A socket takes on the traffic class of whoever gets a copy.
                self._may_borrow = _traffic_class(self._pid) == _traffic_class("self")
            if self._may_borrow and (process := _syscall(_PIDFD_OPEN, self._pid, 0)) >= 0:
                copy = _syscall(_PIDFD_GETFD, process, descriptor, 0)
                os.close(process)
                name = _describe(copy) if copy >= 0 else ""
        if len(self._sockets) >= _MOST_SOCKETS:
            self._sockets.clear()
        self._sockets[inode] = name or "a socket"
        return self._sockets[inode]


def _traffic_class(pid: int | str) -> list[bytes]:
    return [line for line in read_proc(f"{pid}/cgroup").splitlines() if b"net_" in line.split(b":")[1]]


def _describe(descriptor: int) -> str:
    try:
        borrowed = socket.socket(fileno=descriptor)
    except OSError:
        os.close(descriptor)
        raise
    with borrowed:
        own = borrowed.getsockname()
        if borrowed.family == socket.AF_UNIX:
            return os.fsdecode(own or borrowed.getpeername()).replace("\0", "@")
        if borrowed.family not in (socket.AF_INET, socket.AF_INET6):
            return ""
        is_old = borrowed.family == socket.AF_INET
        try:  # Unlike getpeername, this knows the peer while the connection is still being made.
            peer = borrowed.getsockopt(socket.SOL_SOCKET, _SO_PEERNAME, 16 if is_old else 28)
        except OSError:
            return f"port {own[1]}"
        host = socket.inet_ntop(borrowed.family, peer[4:8] if is_old else peer[8:24])
        (port,) = struct.unpack_from("!H", peer, 2)
        if own[1] < _FIRST_EPHEMERAL_PORT <= port:  # A client, whose port differs each time.
            return f"{host} on port {own[1]}"
        return f"{host}:{port}" if is_old else f"[{host}]:{port}"
