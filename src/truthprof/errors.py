"""The one kind of error that users are meant to see."""


class TruthprofError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
