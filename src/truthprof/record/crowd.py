"""Decides when a process has too many lively threads to follow each at every tick, and whose turn it is then."""

from collections import deque
from collections.abc import Collection

_FEWEST_THREADS = 16
#: Work is counted in looks at a thread's schedstat. Reading one that has run takes about this many.
READING = 30
#: For each tick, on average.
_MOST_WORK, _SMOOTHING = 300, 8
#: At each tick, so many threads have their turn, and so many have their CPU time counted.
_TURNS, _COUNTS = 8, 32
#: Threads that were started in a row often act in a row. The golden ratio puts them far apart in the rota.
_SCATTER = (5**0.5 - 1) / 2


class Crowd:
    """In a crowd, as in a large pool whose threads take jobs in turn, many run between two ticks.

    Reading them all would leave few ticks, and those late. So each tick visits whoever has the GIL, and a few of the
    others by a rota that knows nothing of what they do.
    """

    def __init__(self) -> None:
        self.present = False
        #: Add to it whatever is done for threads that turn out not to be running.
        self.work = 0
        self._usual_work = 0.0
        self._rota: deque[int] = deque()
        self._uncounted: deque[int] = deque()
        self._ticks = 0

    def turns(self, threads: Collection[int]) -> list[int]:
        """Call once for each tick. While there is a crowd, each thread comes up once in a round."""
        if not self.present:
            self._usual_work += (min(self.work, 3 * _MOST_WORK) - self._usual_work) / _SMOOTHING
            self.work = 0
            self.present = self._usual_work > _MOST_WORK and len(threads) > _FEWEST_THREADS
            if not self.present:
                return []
        if not self._rota:
            # Without the rota, each thread that ran would have cost a search among all the others too.
            spared = self.work * (1 + len(threads) / READING / 2)
            if self._ticks and (spared < self._ticks * _MOST_WORK / 4 or len(threads) <= _FEWEST_THREADS):
                self.present, self._usual_work = False, 0
            else:
                self._rota += sorted(threads, key=lambda thread: thread * _SCATTER % 1)
            self.work = self._ticks = 0
        self._ticks += self.present
        return _take(self._rota, _TURNS)

    def to_be_counted(self, threads: Collection[int]) -> list[int]:
        self._uncounted = self._uncounted or deque(threads)
        return _take(self._uncounted, _COUNTS)


def _take(queue: deque[int], most: int) -> list[int]:
    return [queue.popleft() for _ in range(min(most, len(queue)))]
