"""A request awaits three others at once, and then computes."""

import asyncio

from _edits import compute, done, left


async def slow_call():
    await asyncio.sleep(0.020 * left("slow_call"))


async def quick_call():
    await asyncio.sleep(0.008 * left("quick_call"))


def merge():
    compute(4 * left("merge"))


async def main():
    while True:
        await asyncio.gather(quick_call(), slow_call(), quick_call())
        merge()
        done()


asyncio.run(main())
