"""A fleet's process that times itself. Usage: service.py LOG BUSY [SLOWDOWN]

BUSY is the share of its work that is on a CPU; the rest waits. Its mix of work drifts over seconds.
"""

import json
import math
import random
import sys
import time

from work import ready, spent, spin, timed


def work(seconds):
    spin(seconds * BUSY)
    time.sleep(seconds * (1 - BUSY))


def parse(seconds):
    work(seconds)


def render(seconds):
    work(seconds)


def save(seconds):
    work(seconds)


def rest(seconds):
    time.sleep(seconds)


BUSY, SLOWDOWN = float(sys.argv[2]), float((sys.argv[3:] or [1])[0])
period, taste = random.uniform(3, 60), random.uniform(0.2, 1.8)
with open(sys.argv[1], "w", buffering=1) as log:  # noqa: PTH123
    ready()
    while True:
        drift = 1 + 0.8 * math.sin(2 * math.pi * time.time() / period)
        shares = {parse: 0.1 * drift * SLOWDOWN, render: 0.25 * taste, save: 0.02 * (2 - drift)}
        shares[rest] = 1 - shares[parse] / SLOWDOWN - shares[render] - shares[save]
        length = random.uniform(0.05, 0.25)
        print(json.dumps([time.time(), spent]), file=log)
        for function, share in shares.items():
            timed(function, length * share)
