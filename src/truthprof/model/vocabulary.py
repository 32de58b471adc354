"""Names that the recorder and the model share. Free of numpy, which the recorder never loads."""

from enum import IntEnum
from typing import Literal

Unit = Literal["seconds", "bytes", "count"]
Grouping = Literal["function", "line", "stack", "thread", "label", "state", "syscall", "args"]


class State(IntEnum):
    """What the kernel's scheduler was doing with a thread."""

    RUNNING = 0
    #: Ready to run, and waiting for a CPU.
    QUEUED = 1
    #: Blocked, for whatever reason.
    WAITING = 2


class Cause(IntEnum):
    """What the kernel and the interpreter say beyond the state. Recordings hold these numbers."""

    #: Running Python, or waiting for a reason that is not known.
    NONE = 0
    #: Running without the GIL.
    NATIVE = 1
    GC = 2
    GIL = 3
    LOCK = 4
    IO = 5
    #: Waiting for any client or event.
    POLL = 6
    SLEEP = 7
    #: Waiting to be notified by another thread, or by a signal.
    IDLE = 8
    #: A task that is suspended.
    AWAIT = 9
    #: Waiting for the recorder to read its stack.
    PROBE = 10


TASK_WALL = "task-wall"
CALLS = "calls"
ALLOC, LIVE, PEAK, RESIDENT, GC_BLAME = "alloc", "live", "peak", "resident", "gc-blame"
#: What the samples of time can weigh in, and those of them whose total is no estimate.
TIME_METRICS = (
    "wall", "cpu", "native", "gc", "gil-wait", "gil-blame", "lock-wait", "lock-blame", "blame", TASK_WALL, "loop-block",
)  # fmt: skip
WHOLE_METRICS = frozenset(["wall", "cpu", "blame", TASK_WALL])
#: A program's own events may not take these names.
BUILT_IN_METRICS = frozenset(
    [*TIME_METRICS, ALLOC, LIVE, PEAK, RESIDENT, GC_BLAME, CALLS, "resumes", "table-bytes", "table-waste"]
)
#: A smaller block counts as touched from the start.
LARGE_BLOCK = 1 << 17

#: The capture of what agents record.
FLEET = "fleet"

# Labels that the recorder sets.
SYSCALL, ARGUMENTS = "syscall", "args"
#: A label that is made when it is needed, from the state and the cause.
THREAD_STATE = "thread-state"

# Frames that stand for something other than Python code. They have no file.
UNREAD = "[unread]"
UNSAMPLED = "[unsampled]"
NO_PYTHON_FRAME = "[no Python frame]"
GC = "[gc]"
TASK = "[task]"
#: Our own work inside the program. A recording is read without it.
PROBE = "[probe]"
EARLIER = "[other objects]"
UNKNOWN_HOLDER = "[unknown holder]"
