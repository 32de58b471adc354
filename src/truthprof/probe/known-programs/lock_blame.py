"""Two holders keep one lock for 80 and 20 parts of the time, and several threads wait for it."""

import threading
import time
from collections.abc import Callable

from _blame import END, Stretch, blame, hold, waits
from _clock import now, publish

LOCK = threading.Lock()


def holds_long() -> Stretch:
    asked = now()
    with LOCK:
        waits.append((asked, start := now()))
        time.sleep(0.016)
        return start, now()


def holds_briefly() -> Stretch:
    asked = now()
    with LOCK:
        waits.append((asked, start := now()))
        while now() < start + 0.004:
            time.sleep(0.0005)
        return start, now()


def only_waits() -> None:
    asked = now()
    with LOCK:
        waits.append((asked, now()))


def repeat(work: Callable[[], None]) -> None:
    while now() < END:
        work()
        time.sleep(0.002)


jobs = [lambda: hold(holds_long), lambda: hold(holds_briefly), *[only_waits] * 3]
threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
publish(blame([holds_long, holds_briefly]))
