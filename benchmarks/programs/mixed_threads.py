"""Threads that compute, hash without the GIL, work in bursts and sleep. Prints each one's own CPU clock.

mixed_threads.py SECONDS
"""

import hashlib
import json
import sys
import threading
import time

DATA = bytes(5_000_000)
ACTIONS = {
    "python": lambda: sum(number for number in range(100_000)),
    "more python": lambda: sorted(map(str, range(20_000))),
    "hasher": lambda: hashlib.sha256(DATA),
    "bursts": lambda: (time.sleep(0.005), sum(range(20_000))),
    **{f"sleeper {index}": lambda: (time.sleep(0.05), sum(range(20_000))) for index in range(8)},
}
clocks, stop = {}, threading.Event()


def repeat(action):
    while not stop.is_set():
        action()
    clocks[threading.current_thread().name] = time.thread_time()
    time.sleep(0.2)


threads = [threading.Thread(target=repeat, args=[action], name=name) for name, action in ACTIONS.items()]
for thread in threads:
    thread.start()
time.sleep(float(sys.argv[1]))
stop.set()
for thread in threads:
    thread.join()
print(json.dumps(clocks))
