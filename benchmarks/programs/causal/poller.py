"""A poller takes the worker's lock between its pauses. Shorter pauses leave the worker less."""

import threading

from _edits import done, forever, left, wait

lock = threading.Lock()


def pause():
    wait(10 * left("pause"))


def poll():
    pause()
    wait(3)
    with lock:
        wait(5)


def work():
    with lock:
        wait(1)
    wait(0.2)
    done()


forever(work, poll)
