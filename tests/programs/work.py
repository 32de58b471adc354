"""For the programs that the tests profile: known amounts of work, timed by the program itself."""

import json
import random
import sys
import time
from collections import Counter

spent = Counter()


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def timed(region, *arguments):
    start = time.perf_counter()
    region(*arguments)
    spent[region.__name__] += time.perf_counter() - start


def race(seconds, *regions):
    """Run the regions in random order, and print the seconds that each took."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        timed(random.choice(regions))
    tell(spent)


def tell(value):
    print(json.dumps(value), flush=True)


def ready():
    print("ready", flush=True)


def wait_for_test():
    return sys.stdin.readline()
