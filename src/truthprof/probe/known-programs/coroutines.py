"""Tasks that keep yielding to the event loop, beside one that computes. Their frames come and go in microseconds."""

import asyncio

from _clock import race


async def hop() -> None:
    for _ in range(10):
        await asyncio.sleep(0)


async def hop_together() -> None:
    await asyncio.gather(*[hop() for _ in range(15)])


async def compute() -> None:
    for _ in range(40_000):
        pass


def switching() -> None:
    loop.run_until_complete(hop_together())


def computing() -> None:
    loop.run_until_complete(compute())


loop = asyncio.new_event_loop()
race(switching, computing)
loop.close()
