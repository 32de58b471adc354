"""A thousand threads take jobs from one queue. Each job computes, and then waits as if for a server."""

import queue
import sys
import textwrap
import threading
import time

jobs = queue.Queue(50)


def worker():
    while jobs.get():
        textwrap.wrap(queue.__doc__ * 20, 30)
        time.sleep(0.002)


threads = [threading.Thread(target=worker) for _ in range(1000)]
for thread in threads:
    thread.start()
for job in [True] * int(4000 * float(sys.argv[1])) + [False] * len(threads):
    jobs.put(job)
for thread in threads:
    thread.join()
