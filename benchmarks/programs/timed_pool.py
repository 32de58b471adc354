"""A pool whose threads take brief jobs in turn. It prints the CPU time of `compute` and the wall time of `ask_server`.

timed_pool.py THREADS
"""

import json
import queue
import sys
import textwrap
import threading
import time

JOBS = 12_000
jobs, cpu, wall = queue.Queue(50), [], []


def compute():
    textwrap.wrap(queue.__doc__ * 20, 30)


def ask_server():
    time.sleep(0.001)


def worker():
    while jobs.get():
        for step, clock, times in [(compute, time.thread_time, cpu), (ask_server, time.perf_counter, wall)]:
            began = clock()
            step()
            times.append(clock() - began)


threads = [threading.Thread(target=worker) for _ in range(int(sys.argv[1]))]
for thread in threads:
    thread.start()
for job in [True] * JOBS + [False] * len(threads):
    jobs.put(job)
for thread in threads:
    thread.join()
print(json.dumps({"compute": sum(cpu), "ask_server": sum(wall)}))
