"""Samples a thread at its page faults and at the CPU's own events, so that each is charged to the line that had it."""

import contextlib
import math
import random
import select
import time
from collections.abc import Callable

from truthprof.errors import TruthprofError
from truthprof.record import perf_events
from truthprof.record.perf_events import HARDWARE, SOFTWARE, PerfEvent
from truthprof.record.timers import KernelTimers

#: Each metric's event, and the fewest events that a sample stands for.
EVENTS = {
    "page-faults": ((SOFTWARE, 2), 1),
    "cycles": ((HARDWARE, 0), 1_000_000),
    "instructions": ((HARDWARE, 1), 1_000_000),
    "cache-misses": ((HARDWARE, 3), 1_000),
    "branch-misses": ((HARDWARE, 5), 1_000),
}
#: Counted from the scheduler's figures, which need no permission.
SWITCHES = "context-switches"
#: Nanoseconds between a counter's samples that the mean gap is steered towards.
_PACE = 4_000_000
_TIME_SIZE, _RECORD_SIZE = 8, 16

#: Given the metric, the weight, and when the event happened.
TakeSample = Callable[[str, float, int], None]


def available_counters() -> tuple[list[str], list[str]]:
    """The events that can be counted here, and sentences about the others."""
    obstacles = {name: perf_events.obstacle(event) for name, (event, _) in EVENTS.items()}
    usable, missing = ([name for name in EVENTS if bool(obstacles[name]) == bad] for bad in (False, True))
    refused = "page-faults" in missing
    reason = (
        "perf events are refused; set kernel.perf_event_paranoid to 2 or less"
        if refused
        else "this CPU or virtual machine offers no such counters"
    )
    return usable, [f"No {', '.join(missing)}: {reason}."] * bool(missing)


class Counter:
    """Gaps are geometric, so they have no memory, and their mean can change at any time without bias."""

    def __init__(self, tid: int, metric: str, take_sample: TakeSample) -> None:
        event, self._least = EVENTS[metric]
        self._metric, self._take_sample = metric, take_sample
        self._mean, self._seen, self._sampled_at = float(self._least), 0, time.monotonic_ns()
        self._period = self._draw()
        self.event = PerfEvent(tid, event, self._period, perf_events.SAMPLE_TIME)

    def fire(self) -> None:
        before, self._seen = self._seen, self.event.written()
        if overflows := (self._seen - before) // _RECORD_SIZE:
            # If we were slow to come, the same gap has passed again.
            at = int.from_bytes(self.event.latest(_TIME_SIZE, overflows) or b"", "little")
            self._take_sample(self._metric, self._mean + (overflows - 1) * self._period, at)
            now = time.monotonic_ns()
            self._steer(1.3 * overflows if now - self._sampled_at < _PACE else 0.7)
            self._sampled_at = now

    def relax(self, now: int) -> None:
        """After a burst, the gap would be too long to see anything else."""
        if self._mean > self._least and now - self._sampled_at > 10 * _PACE:
            self._steer(0.25)

    def _steer(self, factor: float) -> None:
        self._mean = max(self._mean * min(factor, 4), self._least)
        self._period = self._draw()
        self.event.set_period(self._period)

    def _draw(self) -> int:
        return 1 if self._mean <= 1 else 1 + int(math.log(1 - random.random()) / math.log1p(-1 / self._mean))


class CountingTimers(KernelTimers):
    """While it waits for an alarm, it serves the counters."""

    def __init__(self) -> None:
        super().__init__()
        self._counters: dict[int, Counter] = {}
        self._ready = select.epoll()
        self._relaxed_at = 0

    def watch(self, tid: int, metric: str, take_sample: TakeSample) -> Callable[[], None]:
        """Returns what ends it."""
        counter = Counter(tid, metric, take_sample)
        self._counters[counter.event.descriptor] = counter
        self._ready.register(counter.event.descriptor, select.EPOLLIN)

        def end() -> None:
            self._forget(counter.event.descriptor)
            counter.event.close()

        return end

    def wait(self, alarm: int) -> int:
        if (now := self.now()) > self._relaxed_at + 10 * _PACE:
            self._relaxed_at = now
            for counter in self._counters.values():
                counter.relax(now)
        self._ready.register(due := self._alarms[alarm], select.EPOLLIN)
        while due not in (ready := dict(self._ready.poll())) or len(ready) > 1:
            for descriptor in ready.keys() & self._counters.keys():
                if ready[descriptor] & select.EPOLLHUP:  # Its thread has ended.
                    self._forget(descriptor)
                else:
                    with contextlib.suppress(OSError, TruthprofError):  # The next tick will meet it too, and report it.
                        self._counters[descriptor].fire()
            if due in ready:
                break
        self._ready.unregister(due)
        return super().wait(alarm)

    def _forget(self, descriptor: int) -> None:
        if self._counters.pop(descriptor, None):
            self._ready.unregister(descriptor)
