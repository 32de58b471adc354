"""How a probe gets the recorder's attention: it calls, says what it wants, and waits for the answer.

A recorder listens under the id of the process whose family it follows, so a program needs to be told nothing. The
calls go straight to libc and keep the GIL, so that no other thread gets a turn that it would not have had.
"""

import ctypes
import os
import struct
import time

LONGEST_MESSAGE = 4096
RECORDER_VARIABLE = "TRUTHPROF_RECORDER"
_AF_UNIX, _SOL_SOCKET, _SO_PEERCRED, _MSG_NOSIGNAL, _POLLIN = 1, 1, 17, 0x4000, 1
_SEQPACKET = 5 | os.O_CLOEXEC | os.O_NONBLOCK
_FAMILY = struct.pack("H", _AF_UNIX)
_libc = ctypes.PyDLL(None)
_thread_state = _libc.PyThreadState_Get
_thread_state.restype = ctypes.c_void_p
_now = time.perf_counter


def address_of(ancestor: int) -> bytes:
    """In the abstract namespace, which leaves nothing behind."""
    return b"\0truthprof/%d" % ancestor


def agent_address(namespace: int, pid: int) -> bytes:
    """An agent listens for each process by itself, under its id in its own PID namespace."""
    return b"\0truthprof/agent/%d/%d" % (namespace, pid)


def lineage(pid: int) -> list[int]:
    """The process and its ancestors, as far as they can be seen."""
    found = []
    while pid:
        found.append(pid)
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123 (spares the import)
                pid = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            break
    return found


class Line:
    def __init__(self) -> None:
        # From inside a PID namespace, the recorder cannot be seen among the ancestors.
        told = [int(pid) for pid in [os.environ.get(RECORDER_VARIABLE, "")] if pid.isdecimal()]
        self._pid, self._addresses = os.getpid(), list(map(address_of, dict.fromkeys(lineage(os.getpid()) + told)))
        self._agent = _own_agent()

    def call(self, topic: str, message: bytes = b"", patience: float = 2.0) -> bytes:
        """The answer of the nearest recorder that has one. Empty if there is none within `patience` seconds."""
        if self._pid != os.getpid():  # A forked child has the same ancestors, and one more.
            self._pid, self._addresses = os.getpid(), [address_of(os.getpid()), *self._addresses]
            self._agent = _own_agent()
        request = b"%s %d %s" % (topic.encode(), _thread_state(), message)
        for name in (*self._addresses, self._agent):
            address = _FAMILY + name
            if (connection := _libc.socket(_AF_UNIX, _SEQPACKET, 0)) < 0:
                break
            try:
                connected = not _libc.connect(connection, address, len(address)) and _is_trusted(connection)
                if connected and (answer := _exchange(connection, request, patience)):
                    return answer
            finally:
                _libc.close(connection)
        return b""


def _own_agent() -> bytes:
    try:
        return agent_address(os.stat("/proc/self/ns/pid").st_ino, os.getpid())  # noqa: PTH116 (spares the import)
    except OSError:
        return agent_address(0, os.getpid())


def _is_trusted(connection: int) -> bool:
    """Anyone may listen under any name. Only our own user and root may hold us up."""
    credentials = (ctypes.c_uint * 3)(0, 0xFFFFFFFF, 0)
    _libc.getsockopt(connection, _SOL_SOCKET, _SO_PEERCRED, credentials, ctypes.byref(ctypes.c_int(12)))
    return credentials[1] in (0, os.geteuid())


def _exchange(connection: int, request: bytes, patience: float) -> bytes:
    _libc.send(connection, request, ctypes.c_size_t(len(request)), _MSG_NOSIGNAL)
    deadline, wanted = _now() + patience, (ctypes.c_int * 2)(connection, _POLLIN)
    while _libc.poll(wanted, 1, max(int(1000 * (deadline - _now())), 0)) < 0 and _now() < deadline:
        pass  # A signal.
    answer = (ctypes.c_char * LONGEST_MESSAGE)()
    size = _libc.recv(connection, answer, ctypes.c_size_t(LONGEST_MESSAGE), 0)
    return answer.raw[: max(size, 0)]
