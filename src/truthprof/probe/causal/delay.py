"""What the speed-up would have saved so far. Each process publishes its own, and the largest is the program's."""

import _thread
import time
from collections.abc import Callable
from typing import Any

from . import board as at
from .actor import Actor, Lead
from .board import Board, Setting

FOREVER = float("inf")
_LOCK_PATIENCE = 0.1
# Taken now, since the program may replace them.
now, _read_clock = time.monotonic, time.clock_gettime


class Delay:
    def __init__(self, board: Board) -> None:
        self._board, self._cells, self.slot = board, board.cells, board.claim_slot()
        self._lock, self.ended = _thread.allocate_lock(), False
        # Bound now, before the methods of locks are replaced. An interrupt could leave it held, hence the patience.
        self.hold: Callable[[], object] = lambda acquire=self._lock.acquire: acquire(True, _LOCK_PATIENCE)  # type: ignore[misc]
        self._release = self._lock.release

    def restart(self, epoch: float, setting: Setting) -> None:
        """For each experiment, and before any other use."""
        self._spread = setting.spread or 1
        self.speedup = setting.speedup * self._spread
        #: What has been earned, and how much of that under the GIL.
        self._earned = self.exclusive = 0.0
        #: The delay is at least `_lead` plus the speed-up times the time, up to `_until`.
        self._lead, self._until = -FOREVER, 0.0
        #: How many leads there are with a known end and without, and the last of those ends.
        self._leaders, self._last_end = [0, 0], 0.0
        #: The threads that are earning by their CPU clocks.
        self.running: set[Actor] = set()
        if epoch:
            if self._cells[self.slot + at.JOINED] == epoch:  # The slot's last process has left its delay to us.
                self._earned = self._cells[self.slot + at.DELAY]
            self._publish(0)
            self._cells[self.slot + at.JOINED] = epoch
        self._epoch = epoch

    def let_go(self) -> None:
        try:  # noqa: SIM105 (it is called at every step)
            self._release()
        except RuntimeError:
            pass

    def lead(self, credit: float, seconds: float) -> Lead:
        """Lets the delay grow from now on, as one with this credit earns more, or others could get ahead of it."""
        time, credit = now(), min(credit, self.seconds())
        self.hold()
        lead = Lead(self._epoch, seconds == FOREVER)
        self._earned = self._own_delay(time)
        going_on = time < self._until
        self._lead = max(credit - self.speedup * time, self._lead if going_on else -FOREVER)
        self._leaders[lead.is_open] += 1
        if not lead.is_open:
            self._last_end = max(self._last_end, time + seconds)
        self._publish(time)
        self.let_go()
        return lead

    def stop_leading(self, lead: Lead | None) -> None:
        if lead is None:
            return
        time = now()
        self.hold()
        if lead.epoch == self._epoch:
            self._earned = self._own_delay(time)
            self._leaders[lead.is_open] -= 1
            self._last_end = self._last_end if self._leaders[False] else 0.0
            self._publish(time)
        self.let_go()

    def earn(self, credit: float, seconds: float) -> float:
        """For so long in the target. Gives the new credit. What a pause overshot by does not raise the delay."""
        earned, base = self.speedup * seconds, min(credit, self._earned if credit <= self._earned else self.seconds())
        self.hold()
        self._earned = max(self._earned, base + earned)
        self._cells[self.slot + at.INSIDE] += seconds * self._spread
        self._publish(now())
        self.let_go()
        return credit + earned

    def seconds(self) -> float:
        for other in tuple(self.running):
            try:
                self.earn_exclusively(other, _read_clock(other.cpu_clock))
            except OSError:  # It has ended inside the target.
                self.running.discard(other)
        time, speedup, cells = now(), self.speedup, self._cells
        delay = self._own_delay(time)
        for slot in self._board.slots():
            if slot != self.slot and cells[slot + at.JOINED] == self._epoch:
                delay = max(delay, at.delay_in(cells, slot, speedup, time))
        return delay

    def start_running(self, actor: Actor) -> None:
        """In the target, under the GIL."""
        self.running.add(actor)
        self._publish(actor.wall)

    def earn_exclusively(self, actor: Actor, cpu: float) -> None:
        """Under the GIL, two threads in the target take turns, so what they earn adds up."""
        self.hold()
        seconds, actor.cpu_credited = max(cpu - actor.cpu_credited, 0), max(cpu, actor.cpu_credited)
        earned = self.speedup * seconds
        actor.credit += earned
        actor.exclusive += earned
        self.exclusive += earned
        self._earned += earned
        self._cells[self.slot + at.INSIDE] += seconds * self._spread
        self.let_go()

    def note_paused(self, epoch: float, credit: float) -> None:
        """A delay that a thread has paused for is never taken back."""
        self.hold()
        if epoch == self._epoch:
            self._earned = max(self._earned, credit)
        self.let_go()

    def stop_growing(self) -> None:
        self._cells[self.slot + at.LEAD] = -FOREVER

    def after_fork(self) -> None:
        lock: Any = self._lock
        lock._at_fork_reinit()
        self.slot = self._board.claim_slot()

    def _own_delay(self, time: float) -> float:
        return max(self._earned, self._lead + self.speedup * min(time, self._until))

    def _publish(self, time: float) -> None:
        """Other processes cannot read our threads' CPU clocks, so they take the target to be running all the time."""
        cells, slot = self._cells, self.slot
        self._until = FOREVER if self._leaders[True] else self._last_end
        if self.ended:
            return
        lead, until = (self._earned - self.speedup * time, FOREVER) if self.running else (self._lead, self._until)
        # In this order, a reader who comes in between finds too little, never too much.
        cells[slot + at.LEAD] = -FOREVER
        cells[slot + at.DELAY], cells[slot + at.UNTIL], cells[slot + at.LEAD] = self._earned, until, lead
