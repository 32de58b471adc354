"""Four threads queue for one lock."""

import threading

from _edits import done, forever, left, wait

lock = threading.Lock()


def update():
    wait(4 * left("update"))


def prepare():
    wait(5 * left("prepare"))


def request():
    prepare()
    with lock:
        update()
    done()


forever(*[request] * 4)
