"""The recorder behind `truthprof.profile`. It runs as a process of its own, and exchanges lines of JSON on stdin."""

import contextlib
import json
import os
import select
import socket
from pathlib import Path
from typing import Any

from truthprof.errors import TruthprofError
from truthprof.record.kernel import OUR_NAME, name_this_process
from truthprof.record.options import Options
from truthprof.record.output import Output
from truthprof.record.preflight import require_python
from truthprof.record.session import Session


def main() -> None:
    name_this_process(OUR_NAME + b"recorder")
    if os.fork():  # The program must not find a child that it did not start.
        os._exit(0)
    with contextlib.suppress(ConnectionError):
        client = _Client()
        try:
            client.send(_record(client))
        except TruthprofError as error:
            client.send({"error": str(error)})
    os._exit(0)


class _Client:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=0)
        self._pending = bytearray()
        self.succeeded = False
        self._ready = False

    def send(self, message: dict[str, Any]) -> None:
        self._socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> dict[str, Any]:
        """Empty once the program has gone."""
        while b"\n" not in self._pending:
            if not (data := self._socket.recv(1 << 20)):
                return {}
            self._pending += data
        line, _, self._pending = self._pending.partition(b"\n")
        message: dict[str, Any] = json.loads(line)
        return message

    def steer(self, session: Session, samples: int) -> bool:
        """True when it is time to stop."""
        if samples and not self._ready:
            self._ready = True
            self.send({"plans": session.plans})
        if not (self._pending or select.select([self._socket], [], [], 0)[0]):
            return False
        message, encoder = self.receive(), session.encoder
        if "begins" in message:
            encoder.block.begins = encoder.microseconds(message["begins"])
            return False
        if "ends" in message:
            encoder.block.ends, self.succeeded = encoder.microseconds(message["ends"]), message["succeeded"]
            encoder.texts = message["texts"]
        return True


def _record(client: _Client) -> dict[str, Any]:
    client.send({"pid": os.getpid()})
    if not (order := client.receive()):
        return {}
    require_python(order["pid"])
    output = Output(Path(order["path"]), order["replace"])
    try:
        session = Session(order["pid"], order["title"], output, Options(**order["options"]))
        outcome = session.record(lambda _, samples: client.steer(session, samples))
        if not outcome.samples:
            raise TruthprofError(outcome.problems[0] if outcome.problems else "no sample could be taken")
    except TruthprofError:
        output.discard()
        raise
    try:
        output.keep(client.succeeded and not outcome.cut_short)
    except OSError as error:
        raise TruthprofError(f"cannot rename {output.path}: {error.strerror}") from None
    return {"path": str(output.path), "problems": outcome.unrecorded_problems}
