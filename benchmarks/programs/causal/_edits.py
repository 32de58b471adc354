"""The work that these programs do, and the real edit: with EDIT=NAME:0.25, `left(NAME)` is a quarter less."""

import hashlib
import os
import threading
import time

import truthprof

_name, _, _speedup = os.environ.get("EDIT", "").partition(":")
_BLOCK = bytes(1 << 24)
_WARM_UP, _SECONDS = 0.2, float(os.environ.get("SECONDS_TO_TIME", "inf"))
_times, _timing = [], threading.Lock()


def left(name):
    return 1 - float(_speedup) if name == _name else 1


def compute(amount):
    """Holds the GIL for about `amount` milliseconds."""
    total = 0
    for number in range(int(50_000 * amount)):
        total += number
    return total


def digest(amount):
    """The same without the GIL."""
    return hashlib.md5(memoryview(_BLOCK)[: int(800_000 * amount)]).digest()


def wait(milliseconds):
    if milliseconds:
        time.sleep(milliseconds / 1000)


def done():
    """With SECONDS_TO_TIME, the program prints its time for a unit of progress after so long, and ends."""
    truthprof.progress("unit")
    _times.append(time.perf_counter())
    if _times[-1] - _times[0] > _WARM_UP + _SECONDS and _timing.acquire(blocking=False):
        timed = [moment for moment in _times if moment > _times[0] + _WARM_UP]
        print((timed[-1] - timed[0]) / (len(timed) - 1), flush=True)
        os._exit(0)


def forever(*steps):
    """Each step in a loop, in a thread of its own."""

    def repeat(step):
        while True:
            step()

    for step in steps[1:]:
        threading.Thread(target=repeat, args=[step], daemon=True).start()
    repeat(steps[0])
