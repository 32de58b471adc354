"""What every way of holding a thread still has in common."""

from collections.abc import Callable
from typing import Protocol

import msgspec

from truthprof.model.vocabulary import State
from truthprof.target.task import Task

#: Reads a thread that stands still, given the time. False if the thread was caught between two stacks.
Read = Callable[[int], bool]

ATTEMPTS = 8
#: How often a thread that was caught between two stacks is let run on for a moment, and for how long.
NUDGES, NUDGE_SECONDS = 3, 20e-6


class Sighting(msgspec.Struct, gc=False):
    state: State
    #: The schedstat that proves it stood still: while that stays the same, so does the stack. Else empty.
    proof: bytes
    cpu_time: int
    queue_time: int
    turns: int
    cpu: int
    #: When the sampler came to hold it.
    held_at: int
    #: How long it was kept in a stop, which the kernel counts as sleep.
    stopped_for: int = 0
    nudges: int = 0


def sighting_from(schedstat: bytes, state: State, cpu: int, held_at: int, still: bool = True) -> Sighting:
    cpu_time, queue_time, turns = schedstat.split()
    proof = schedstat if still else b""
    return Sighting(state, proof, int(cpu_time), int(queue_time), int(turns), cpu, held_at)


class Capture(Protocol):
    #: The CPU that the sampler keeps to, or -1.
    cpu: int
    #: When the sampler got its CPU. Set it on every waking.
    arrived: int
    #: Whether a thread that waits for a CPU can be told from one that runs.
    tells_queued: bool
    #: Nanoseconds for which it has held threads up, if that can be more than the sampler's CPU time. May be reset.
    detained: int

    def took_over(self, schedstat: bytes, last: Sighting, leeway: int) -> Sighting | None:
        """A sighting, if the thread has done nothing but run since `last`, and has stood still since we woke.

        It may have gone to sleep in the last `leeway` nanoseconds.
        """

    def observe(self, task: Task, schedstat: bytes, last: Sighting | None, read: Read, follow: bool) -> Sighting | int:
        """Call `read` while the thread stands still. `schedstat` must have just been read.

        Without `follow`, it may instead return the CPU that the sampler would have to move to.
        A sighting without proof means that the thread could not be held, and nothing read is valid.
        """
