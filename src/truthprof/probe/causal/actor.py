"""What the probe knows of one thread."""

import _thread
import time
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple


class Ending(Enum):
    """How a wait ended."""

    #: By another thread of the program, which had caught up. So nothing is owed for it.
    WOKEN = auto()
    #: The same, with the answer to a request. In the target, that counts as I/O.
    ANSWERED = auto()
    #: A sleep or a timeout ran out.
    EXPIRED = auto()
    #: By the world outside.
    OUTSIDE = auto()
    #: An event loop has work again. Each of its callbacks has its own debt.
    IDLE = auto()


class Lead(NamedTuple):
    """A stretch in the target during which the delay grows by itself."""

    epoch: float
    #: Whether its end is unknown.
    is_open: bool


class Actor:
    """A thread."""

    def __init__(self) -> None:
        self.epoch = -1.0
        #: While the probe is at work for it, so that what it calls then is let through.
        self.busy = False
        self.credit = 0.0
        #: What puts it in the target: the id of its outermost frame there, or its task, or a visit to a brief one.
        self.frame, self.in_task, self.marked = 0, False, False
        self.leading: Lead | None = None
        self.timed_out = False
        #: For an event loop's thread: called often while it pauses.
        self.on_pause: Callable[[], None] | None = None
        #: Up to when its time is accounted for, by the wall and by its CPU clock, and when it last caught up.
        self.wall = self.cpu = self.cpu_credited = self.settled = 0.0
        self.cpu_clock = time.pthread_getcpuclockid(_thread.get_ident())
        #: Since it last caught up: how long it may have waited for the GIL, and the process's `exclusive` less others'.
        self.starved = self.exclusive = 0.0

    @property
    def inside(self) -> bool:
        return bool(self.frame) or self.in_task or self.marked
