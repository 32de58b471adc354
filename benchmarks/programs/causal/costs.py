"""Prints the nanoseconds that small operations take. It first lets the wall profile end."""

import json
import sys
import threading
import time

import truthprof

lock = threading.Lock()


def tiny(number):
    return abs(number)


def calls(count):
    for number in range(count):
        tiny(number)


def locking(count):
    for _ in range(count):
        with lock:
            pass


def progress(count):
    for _ in range(count):
        truthprof.progress()


def cost(operation):
    began = time.perf_counter_ns()
    operation(20_000)
    return (time.perf_counter_ns() - began) / 20_000


time.sleep(1)
with open(sys.argv[1], "w") as file:  # noqa: PTH123
    json.dump({step.__name__: min(cost(step) for _ in range(15)) for step in (calls, locking, progress)}, file)
