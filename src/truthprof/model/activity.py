"""What a thread was doing, as users see it: the scheduler's state, made finer by its cause."""

from enum import IntEnum

from truthprof.model.vocabulary import Cause, State


class Activity(IntEnum):
    RUNNING = 0
    GC = 1
    CPU = 2
    GIL = 3
    LOCK = 4
    IO = 5
    SLEEPING = 6
    #: For a reason that the recording does not give.
    WAITING = 7
    #: A task, not a thread.
    SUSPENDED = 8


NAMES = {
    Activity.RUNNING: "running",
    Activity.GC: "collecting garbage",
    Activity.CPU: "waiting for a CPU",
    Activity.GIL: "waiting for the GIL",
    Activity.LOCK: "waiting for a lock",
    Activity.IO: "waiting for disk or network",
    Activity.SLEEPING: "sleeping",
    Activity.WAITING: "waiting",
    Activity.SUSPENDED: "awaiting",
}
_WAITS = {
    Cause.GC: Activity.GC,
    Cause.GIL: Activity.GIL,
    Cause.LOCK: Activity.LOCK,
    Cause.IO: Activity.IO,
    Cause.POLL: Activity.IO,
    Cause.SLEEP: Activity.SLEEPING,
    Cause.IDLE: Activity.SLEEPING,
    Cause.AWAIT: Activity.SUSPENDED,
}


def activity_of(state: State, cause: Cause) -> Activity:
    if state is State.RUNNING:
        return Activity.GC if cause is Cause.GC else Activity.RUNNING
    return Activity.CPU if state is State.QUEUED else _WAITS.get(cause, Activity.WAITING)
