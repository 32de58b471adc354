"""Times functions from inside and from outside. Prints how much longer each took from outside."""

import json
from time import perf_counter


def brief():
    start = perf_counter()
    sorted(range(600), key=abs)
    return perf_counter() - start


def lengthy():
    start = perf_counter()
    sum(number * number for number in range(20_000))
    return perf_counter() - start


def recursive(depth=4):
    start = perf_counter()
    max(range(1000))
    return perf_counter() - start + (depth and recursive(depth - 1) + recursive(depth - 1))


longer = {}
for function, calls in [(brief, 50_000), (lengthy, 800), (recursive, 1500)]:
    inside, start = 0, perf_counter()
    for _ in range(calls):
        inside += function()
    longer[function.__name__] = {"ratio": (perf_counter() - start) / inside, "seconds": inside / calls}
print(json.dumps(longer))
