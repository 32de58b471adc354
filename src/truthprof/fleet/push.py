"""Sends windows to a profile server, one part at a time."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from google.protobuf.message import DecodeError

from truthprof.errors import TruthprofError
from truthprof.fleet import pyroscope
from truthprof.fleet.destination import Destination, Rejected, Unavailable
from truthprof.fleet.parts import Part, parts_of
from truthprof.fleet.series import Spelling
from truthprof.fleet.web import Server, split_url
from truthprof.model.digest import Digest

_VARIABLES = "TRUTHPROF_PUSH"
_OTLP_PATH = "/v1development/profiles"
_WINDOWS_REMEMBERED = 1000


class Dialect(Protocol):
    """A module for one protocol."""

    @property
    def HEADERS(self) -> Mapping[str, str]: ...

    @property
    def OLDEST(self) -> float:
        """Seconds after its start at which a window is no longer taken."""

    @property
    def SPELLING(self) -> Spelling: ...

    def request(self, part: Part) -> bytes: ...

    def refused(self, answer: bytes) -> int:
        """How many profiles an answer of success turns down all the same. Raises DecodeError."""


def open_push(url: str) -> Destination:
    parts = split_url(url, "--push")
    scheme, prefix = parts.scheme.removeprefix("otlp+"), parts.path.rstrip("/")
    if scheme not in ("http", "https"):
        raise TruthprofError("the address of --push must begin with http://, https://, otlp+http:// or otlp+https://")
    if parts.query or parts.fragment:
        raise TruthprofError("the address of --push takes nothing after its path")
    server = Server(parts._replace(scheme=scheme), _VARIABLES)
    if scheme == parts.scheme and not prefix.endswith(_OTLP_PATH):
        return _Pusher(server, prefix.removesuffix(pyroscope.PATH) + pyroscope.PATH, pyroscope)
    from truthprof.fleet import otlp

    return _Pusher(server, prefix.removesuffix(_OTLP_PATH) + _OTLP_PATH, otlp)


@dataclass
class _Progress:
    #: The parts that have had a final answer, and the first such answer that was no.
    answered: int = 0
    rejection: str = ""


class _Pusher:
    def __init__(self, server: Server, path: str, dialect: Dialect) -> None:
        self.name = server.name + path.removesuffix(pyroscope.PATH)
        self._server, self._path, self._dialect = server, path, dialect
        self._headers = dict(dialect.HEADERS)
        if tenant := os.environ.get(f"{_VARIABLES}_TENANT", "").strip():
            if not (tenant.isascii() and tenant.isprintable()):
                raise TruthprofError(f"${_VARIABLES}_TENANT has a character that no header can hold")
            self._headers["x-scope-orgid"] = tenant
        self._progress: dict[int, _Progress] = {}

    def deliver(self, window: Digest) -> None:
        """A part that is rejected does not hold the others back."""
        if time.time() - window.started >= self._dialect.OLDEST:
            raise Rejected(f"{self.name} takes nothing older than {self._dialect.OLDEST / 60:.0f} minutes")
        progress = self._progress[window.id] = self._progress.pop(window.id, _Progress())
        if len(self._progress) > _WINDOWS_REMEMBERED:
            del self._progress[next(iter(self._progress))]
        for part in islice(parts_of(window, self._dialect.SPELLING), progress.answered, None):
            try:
                self._send(part)
            except Rejected as error:
                progress.rejection = progress.rejection or str(error)
            progress.answered += 1
        if progress.rejection:
            raise Rejected(progress.rejection)

    def _send(self, part: Part) -> None:
        answer = self._server.post(self._path, self._dialect.request(part), self._headers)
        try:
            refused = self._dialect.refused(answer)
        except DecodeError:
            raise Unavailable(f"{self.name} does not answer like a profile server; check the address") from None
        if refused:
            raise Rejected(f"{self.name} took only part of a request, and rejected {refused} of its profiles")
