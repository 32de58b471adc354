"""The cheapest way to sample: for as long as one thread runs on, and nothing else happens.

After a sleep the sampler's caches are cold, so a sample costs by how much code it runs. Here each pause takes only what
will not keep. The samples are written up afterwards, together.
"""

import mmap
import time
from collections.abc import Callable

from truthprof.model.vocabulary import Cause
from truthprof.record.capture import Capture, Sighting
from truthprof.record.schedule import Schedule, Tick
from truthprof.record.thread import WatchedThread
from truthprof.target.stack import Change

#: A thread that still has the GIL has hardly gone to sleep just now, so the clocks need agree only roughly.
_LEEWAY_WITH_THE_GIL = 40_000
_NONE = Cause.NONE


def follow_streak(
    thread: WatchedThread,
    process_clock: Callable[[], int] | None,
    capture: Capture,
    schedule: Schedule,
    doorbell: mmap.mmap,
) -> tuple[list[Tick], Tick | None]:
    """Returns the ticks that it sampled, and any at which something had changed. That one is due to be sampled now.

    If the process has other threads, they must be at rest, and its clock shows when one of them runs.
    """
    reader, last = thread.thread.reader, thread.last
    if not last:
        return [], None
    schedstat, took_over = thread.thread.task.schedstat, capture.took_over
    now, wait = time.monotonic_ns, schedule.timers.wait
    try:
        others = process_clock() - last.cpu_time if process_clock else 0
    except OSError:
        return [], None
    (glance, sites), instruction = reader.glancing() or (None, ()), 0
    #: When we left the CPU, what we saw on our return, and a glance's instruction or a reading's change.
    taken: list[tuple[int, Sighting, int | Change]] = []
    broken_after = 0
    for alarm, due, _ in schedule.upcoming():
        if due < (left := now()) or doorbell[0]:
            break
        capture.arrived = wait(alarm)
        try:
            if (
                ((instruction := glance()) in sites if glance else reader.read_if_routine(capture.arrived))
                and (seen := took_over(schedstat(), last, _LEEWAY_WITH_THE_GIL * (reader.cause is _NONE)))
                and (not process_clock or (process_clock() - seen.cpu_time == others and reader.held_gil))
            ):
                taken.append((left, last := seen, instruction or reader.take_change()))
                continue
        except OSError:  # The full sample meets it too, and knows what to do.
            pass
        broken_after = left
        break

    ticks = []
    for left, seen, found in taken:
        ticks.append(tick := schedule.passed(left, seen.held_at))
        if isinstance(found, int):
            reader.move_to(found)
            found = reader.take_change()
        thread.add_undisturbed(seen, tick, found)
    return ticks, schedule.passed(broken_after, capture.arrived) if broken_after else None
