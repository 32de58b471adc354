"""Names that the recorder and the model share. Free of numpy, which the recorder never loads."""

from enum import IntEnum
from typing import Literal

Grouping = Literal["function", "line", "stack", "thread", "label"]


class State(IntEnum):
    """What the kernel's scheduler was doing with a thread."""

    RUNNING = 0
    #: Ready to run, and waiting for a CPU.
    QUEUED = 1
    #: Blocked, for whatever reason.
    WAITING = 2


# Frames that stand for something other than Python code. They have no file.
UNREAD = "[unread]"
UNSAMPLED = "[unsampled]"
NO_PYTHON_FRAME = "[no Python frame]"
