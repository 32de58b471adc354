"""Work beside 200 parked threads. A sampler that reads each of them in full falls behind."""

import threading

from _clock import race


def brief() -> None:
    for _ in range(10_000):
        pass


def lengthy() -> None:
    for _ in range(40_000):
        pass


done = threading.Event()
for _ in range(200):
    threading.Thread(target=done.wait).start()
race(brief, lengthy)
done.set()
