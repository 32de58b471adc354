"""What the agent needs of anything that takes its windows."""

from typing import Protocol

from truthprof.errors import TruthprofError
from truthprof.model.digest import Digest


class Unavailable(TruthprofError):
    """It may take the window later."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        #: Seconds that the server asked us to wait.
        self.retry_after = retry_after


class Rejected(TruthprofError):
    """It will never take this window, though it may take others."""


class Destination(Protocol):
    #: Its address without credentials, fit to print.
    name: str

    def deliver(self, window: Digest) -> None:
        """Raises Unavailable or Rejected. Each try of one window sends the same data."""
