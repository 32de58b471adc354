"""A sampler that watches processes in turns of a set length, for the agent."""

import time

from truthprof.record.messages import Order, Stop, Turn, TurnEnded
from truthprof.record.sampler import INTERRUPT_COST, Sampler
from truthprof.record.schedule import Tick

#: A delivery costs as much as several samples, and a turn has few.
_DELIVER_EVERY = 2_000_000_000


class TurnSampler(Sampler):
    """A turn is a whole number of periods. Were it ended at a tick, a process with longer periods would gain time."""

    _turn = Turn([], 1, 1)
    _turn_began = _turn_ticks = _spent = 0

    def _obey(self, order: Order) -> None:
        match order:
            case Turn(watches):
                self._turn, self._turn_ticks, self._spent = order, 0, time.thread_time_ns()
                self._schedule.period = self._period(0, 0)
                for watch in watches:
                    super()._obey(watch)
                self._turn_began = self._until = time.monotonic_ns()
                self._deliver_at = self._turn_began + _DELIVER_EVERY
            case Stop():
                # One that has ended by itself has covered all the time in which there was anything to watch.
                passed = min(time.monotonic_ns() - self._turn_began, self._turn.length)
                covered = self._until - self._turn_began
                covered = covered if self._processes else max(covered, passed)
                self._finish()
                spent = time.thread_time_ns() - self._spent + INTERRUPT_COST * self._turn_ticks
                self._link.sampler_end.send(TurnEnded(covered, spent, self._turn_ticks))
            case _:
                super()._obey(order)

    def _sample(self, tick: Tick) -> None:
        super()._sample(tick)
        self._turn_ticks += 1
        if tick.end + self._schedule.period // 2 >= self._turn_began + self._turn.length:
            self._finish()

    def _streak(self) -> None:
        """It could run past the end of the turn."""

    def _report(self, tick: Tick) -> None:
        super()._report(tick)
        self._deliver_at = tick.end + _DELIVER_EVERY

    def _period(self, elapsed: int, cost: float) -> int:
        return self._turn.length // self._turn.ticks
