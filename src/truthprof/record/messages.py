"""What the recorder and its sampler process tell each other. Times are monotonic nanoseconds."""

import mmap
import select
from collections import deque
from typing import NamedTuple

from truthprof.record.overflow import roomy_pipe
from truthprof.target.code import Site
from truthprof.target.locate import Runtime


class Watch(NamedTuple):
    pid: int
    runtime: Runtime
    #: The CPU time of its first thread that is accounted for; None if all its past is none of our business.
    cpu_counted: int | None


class Forward(NamedTuple):
    signal: int
    sender: int


class Stop(NamedTuple):
    """Sample no more. The sampler answers with the same, after its last batch."""


class Turn(NamedTuple):
    """Watch these for so long, at so many instants. The answer to the `Stop` that ends it is `TurnEnded`."""

    watches: list[Watch]
    length: int
    ticks: int


class TurnEnded(NamedTuple):
    #: The time that its samples stand for, and the time that they took.
    covered: int
    spent: int
    ticks: int


class Launched(NamedTuple):
    pid: int


class Dropped(NamedTuple):
    """A process has ended, shut its interpreter down or, if there is a `problem`, cannot be sampled."""

    pid: int
    cpu_counted: int
    problem: str | None


class Failed(NamedTuple):
    message: str
    status: int


#: Registers, a copy of the C stack from the stack pointer on, and the `StackReader.entries`.
NativeStack = tuple[list[int | None], bytes, list[tuple[int, int]]]
NOBODY = -1

#: Thread, start, end, state, lateness, our pauses of the thread since its last sample, whether it began
#: to run only after the instant, how many sites of the last stack remain, the sites that follow them, and labels;
#: the cause, the lock or GIL that it waits for, the step of its event loop, and its native stack.
Sample = tuple[int, int, int, int, int, int, bool, int, list[Site | None], str, int, int, int, NativeStack | None]


class Batch(NamedTuple):
    """Threads are numbered in the order in which they appear in `threads`, across all batches."""

    #: Process id, thread id, and CPU time used before we found the thread.
    threads: list[tuple[int, int, int]]
    names: list[tuple[int, str]]
    samples: list[Sample]
    #: Thread, and since its last entry: CPU time, other time spent in the running state, time queued.
    clocks: list[tuple[int, int, int, int]]
    #: Thread, when it ended, and our pause of it at its last sample.
    endings: list[tuple[int, int, int]]
    #: What the programs have posted in their mailboxes.
    messages: list[bytes]
    #: Process, a lock or a GIL, the thread that holds it or NOBODY, and from when on.
    holders: list[tuple[int, int, int, int]]
    #: Thread, when, metric, weight, doubt, all sites, and labels.
    events: list[tuple[int, int, str, float, int, list[Site | None], str]]


def label_text(key: str, value: str) -> str:
    """As probe/labels.py writes it."""
    return "\0" + f"{key}={value}".replace("\0", "\\x00") + "\0"


class Delivery(NamedTuple):
    batch: Batch
    until: int
    sampler_cpu: int
    #: Whether native stacks were left out, because the recorder is far behind.
    lightened: bool = False


Order = Watch | Forward | Stop | Turn
Report = Launched | Delivery | Dropped | Failed | Stop | TurnEnded


def _without_native_stacks(report: Report) -> Report:
    if not isinstance(report, Delivery) or not any(sample[-1] for sample in report.batch.samples):
        return report
    samples: list[Sample] = [(*sample[:-1], None) for sample in report.batch.samples]
    return report._replace(batch=report.batch._replace(samples=samples), lightened=True)


class Link:
    """A connection with a doorbell in shared memory, which the sampler can check without a system call."""

    def __init__(self) -> None:
        self.recorder_end, self.sampler_end = roomy_pipe(_without_native_stacks)
        self.doorbell = mmap.mmap(-1, 1)
        self._outbox: deque[Order] = deque()

    def send_orders(self, *orders: Order) -> None:
        """What does not fit waits for the next call. Were we to block, the sampler might be blocked on us."""
        self._outbox += orders
        while self._outbox and select.select([], [self.recorder_end], [], 0)[1]:
            self.recorder_end.send(self._outbox.popleft())
            self.doorbell[0] = 1
