"""Gives every feature something to find, once in each kind of place and under that place's label."""

import ctypes
import mmap
import os
import sys
import threading
import time
import zlib
from pathlib import Path

import truthprof

_IN_ACCESS = 1
TICKS, HOARD, WHILE, NAP = 50, 20_000_000, 0.04, 0.004
kept, rows = [], truthprof.Event("rows", mean=1)


class Cell(int):
    def __hash__(self):
        return self % 4


def spin(step=int):
    """By the CPU's clock, so that a busy machine leaves no less to sample."""
    end = time.thread_time() + WHILE
    while time.thread_time() < end:
        step()


def tick():
    pass


def compute(size):
    spin()


def compress():
    noise = os.urandom(50_000)
    spin(lambda: zlib.compress(noise))


def hoard():
    kept.append([b"x" * (HOARD // 200 + more) for more in range(200)])
    kept.append(set(map(Cell, range(300))))


def touch():
    """As fast as any burst before it, after which the samples of page faults are far apart for a while."""
    pages = mmap.mmap(-1, 64 * mmap.PAGESIZE, mmap.MAP_PRIVATE)

    def fresh_pages():
        pages[:: mmap.PAGESIZE] = bytes(64)
        pages.madvise(mmap.MADV_DONTNEED)

    spin(fresh_pages)


def hold(lock, taken, victim):
    lock.acquire()
    taken.set()
    for _ in range(round(WHILE / NAP)):
        time.sleep(NAP)
        while b") S " not in victim.read_bytes():  # Without a GIL it spins first, and on a busy machine for long.
            time.sleep(NAP)
    lock.release()


def contend():
    lock, taken = threading.Lock(), threading.Event()
    own_state = Path(f"/proc/self/task/{threading.get_native_id()}/stat")
    (holder := threading.Thread(target=hold, args=(lock, taken, own_state))).start()
    taken.wait()
    with lock:
        holder.join()


def hog():
    spin()


def fight():
    (rival := threading.Thread(target=hog)).start()
    hog()
    rival.join()


def wait_for_recorder():
    """On a busy machine it finds a new process late. The sampler shows itself by reading the thread's schedstat."""
    libc = ctypes.CDLL(None)
    with os.fdopen(libc.inotify_init(), "rb", buffering=0) as readings:
        libc.inotify_add_watch(readings.fileno(), b"/proc/thread-self/schedstat", _IN_ACCESS)
        readings.read(256)
    while not sys.monitoring.get_tool(4):  # After an attach, the probes come later still.
        time.sleep(0.01)


def visit(place):
    wait_for_recorder()
    with truthprof.label(place=place):
        for _ in range(TICKS):
            tick()
        rows.record(1000)
        compute(7)
        for work in (compress, touch, hoard, contend, fight):
            work()


async def in_a_task():
    visit("task")


def main():
    import asyncio  # Here, so that a child that is spawned starts sooner.
    import multiprocessing

    visit("main")
    for method in ("fork", "spawn"):
        (child := multiprocessing.get_context(method).Process(target=visit, args=(method,))).start()
        child.join()
    (thread := threading.Thread(target=visit, args=("thread",))).start()
    thread.join()
    asyncio.run(in_a_task())
    print("done", flush=True)
