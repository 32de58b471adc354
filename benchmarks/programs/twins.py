"""Prints the seconds that a call of each function's twin takes, and one of the function itself."""

import json
import statistics
import timeit


def empty():
    pass


def brief():
    sum(range(200))


def empty_twin():
    pass


def brief_twin():
    sum(range(200))


times = {}
for function, twin in [(empty, empty_twin), (brief, brief_twin)]:
    pairs = [[timeit.timeit(one, number=1000) / 1000 for one in (twin, function)] for _ in range(50)]
    times[function.__name__] = [statistics.median(column) for column in zip(*pairs, strict=True)]
print(json.dumps(times))
