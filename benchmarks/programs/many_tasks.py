"""A busy task beside suspended ones. It prints how much work it gets done in a second: many_tasks.py TASKS SECONDS."""

import asyncio
import statistics
import sys
import time


async def suspended():
    await asyncio.sleep(1000)


async def main(count, seconds):
    tasks = [asyncio.create_task(suspended()) for _ in range(count)]
    rates = []
    for _ in range(round(seconds / 0.2) + 1):
        done, began = 0, time.perf_counter()
        while (now := time.perf_counter()) < began + 0.2:
            sum(range(2000))
            await asyncio.sleep(0)
            done += 1
        rates.append(done / (now - began))
    print(statistics.median(rates[1:]), len(tasks))


asyncio.run(main(int(sys.argv[1]), float(sys.argv[2])))
