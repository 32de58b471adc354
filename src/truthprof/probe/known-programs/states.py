"""Each region is spent in one state, and is judged by the state that the profiler gives it, not by its name."""

import ctypes
import gc
import os
import sys
import threading
import time

from _clock import LANES, now, publish, time_regions

LENGTH = 0.006
KEPT = [[number] for number in range(100_000)]
sleep_with_gil = ctypes.PyDLL(None).usleep
ask, answer = os.pipe(), os.pipe()
cues = {name: threading.Lock() for name in ("release", "hog", "awaited")}
ran_in_queue = 0.0


def serve() -> None:
    """In a process of its own, on the same CPU."""
    while request := os.read(ask[0], 1):
        end = now() + LENGTH
        while now() < end and request == b"c":
            pass
        time.sleep(max(end - now(), 0))
        os.write(answer[1], b".")
    os._exit(0)


def release_later() -> None:
    while cues["release"].acquire():
        time.sleep(LENGTH)
        cues["awaited"].release()


def hog_gil() -> None:
    while cues["hog"].acquire():
        sleep_with_gil(int(2e6 * LENGTH))


def running() -> None:
    end = now() + LENGTH
    while now() < end:
        pass


def sleeping() -> None:
    time.sleep(LENGTH)


def io() -> None:
    os.write(ask[1], b"s")
    os.read(answer[0], 1)


def lock() -> None:
    cues["release"].release()
    cues["awaited"].acquire()


def gil() -> None:
    cues["hog"].release()
    time.sleep(0.0001)


def collecting() -> None:
    gc.collect()


def cpu() -> None:
    global ran_in_queue
    began = time.thread_time()
    os.write(ask[1], b"c")
    os.set_blocking(answer[0], False)
    while True:
        try:
            os.read(answer[0], 1)
            break
        except BlockingIOError:
            os.sched_yield()
    os.set_blocking(answer[0], True)
    ran_in_queue += time.thread_time() - began


os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
if not os.fork():
    os.close(ask[1])
    serve()
for cue in cues.values():
    cue.acquire()
for helper in (release_later, hog_gil):
    threading.Thread(target=helper, daemon=True).start()
has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
spent = time_regions(running, sleeping, io, lock, collecting, cpu, *[gil] * has_gil)
for lane in range(1, 1 + len(LANES)):  # The kernel says how much of the last was spent running after all.
    spent["cpu"][lane] -= ran_in_queue / len(LANES)
    spent["running"][lane] += ran_in_queue / len(LANES)
publish(spent)
