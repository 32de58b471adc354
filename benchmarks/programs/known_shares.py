"""Runs ten kinds of work in random order for a second, and times each from outside.

known_shares.py RESULT_FILE
"""

import json
import random
import sys
import time
from collections import Counter
from pathlib import Path

NUMBERS = [random.random() for _ in range(5000)]


def loop():
    for _ in range(60_000):
        pass


def rare_loop():
    for _ in range(60_000):
        pass


def short_loop():
    for _ in range(15_000):
        pass


def identity(value):
    return value


def calls():
    for number in range(8_000):
        identity(number)


def generator():
    sum(number for number in range(15_000))


def native():
    sorted(NUMBERS)


def strings():
    " ".join(map(repr, NUMBERS[:800]))


def nap():
    time.sleep(0.0005)


def sleep():
    time.sleep(0.002)


def rare_sleep():
    time.sleep(0.001)


regions = [loop, short_loop] * 8 + [calls, generator, native, nap] * 4 + [strings, sleep] * 2 + [rare_loop, rare_sleep]
spent, now = Counter(), time.perf_counter
end = now() + 1
while now() < end:
    region = random.choice(regions)
    start = now()
    region()
    spent[region.__name__] += now() - start
Path(sys.argv[1]).write_text(json.dumps(spent))
