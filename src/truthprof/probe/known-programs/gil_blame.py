"""One thread keeps the GIL in two ways and lets it go in a third, while two others wake and want it."""

import hashlib
import random
import threading
import time

from _blame import END, Stretch, blame, hold, waits
from _clock import now, publish

NAP = 0.001
DATA, NUMBERS = bytes(4_000_000), list(range(1_000_000))


def interprets() -> Stretch:
    start = now()
    for _ in range(300_000):
        pass
    return start, now()


def keeps_gil() -> Stretch:
    start = now()
    sum(NUMBERS)
    return start, now()


def drops_gil() -> Stretch:
    start = now()
    hashlib.md5(DATA, usedforsecurity=False)
    return start, start  # It holds up nobody.


def wake_often() -> None:
    while now() < END:
        due = now() + NAP
        time.sleep(NAP)
        waits.append((due, now()))


threads = [threading.Thread(target=wake_often) for _ in range(2)]
for thread in threads:
    thread.start()
regions = [interprets, keeps_gil, drops_gil]
while now() < END:
    hold(random.choice(regions))
for thread in threads:
    thread.join()
publish(blame(regions))
