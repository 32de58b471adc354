"""Times functions beside identical twins, in turn. Prints how much longer each took than its twin."""

import json
import time


def brief():
    return sorted(range(600), key=abs)


def brief_twin():
    return sorted(range(600), key=abs)


def lengthy():
    return sum(number * number for number in range(20_000))


def lengthy_twin():
    return sum(number * number for number in range(20_000))


def recursive(depth=4):
    return max(range(1000)) + (depth and recursive(depth - 1) + recursive(depth - 1))


def recursive_twin(depth=4):
    return max(range(1000)) + (depth and recursive_twin(depth - 1) + recursive_twin(depth - 1))


longer = {}
for name, calls in [("brief", 50), ("lengthy", 1), ("recursive", 1)]:
    spent = {globals()[name]: 0, globals()[f"{name}_twin"]: 0}
    for _ in range(800):
        for function in spent:
            start = time.perf_counter()
            for _ in range(calls):
                function()
            spent[function] += time.perf_counter() - start
    slowed, twin = spent.values()
    longer[name] = {"share": slowed / twin - 1, "seconds": twin / 800 / calls}
print(json.dumps(longer))
