"""The program that seeds are taken from. It has one of everything that truthprof reads, and then waits for stdin."""

import asyncio
import contextlib
import ctypes
import dataclasses
import gc
import json
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator

import truthprof
from truthprof.probe.labels import Job

lock = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Key:
    number: int


@contextlib.contextmanager
def holding() -> Iterator[None]:
    with lock:
        yield


def descend(depth: int, values: object) -> None:
    if depth:
        descend(depth - 1, values)
    else:
        with lock:
            pass


def work() -> list[bytes]:
    job = Job()
    with job:
        truthprof.Event("rows", mean=1).record(3)
        blocks = [bytes(200_000) for _ in range(8)]
        gc.collect()
        time.sleep(0.02)
    job.finish(route="/")
    return blocks[:4]


async def main() -> None:
    tables = [{Key(n): n for n in range(9)}, {(Key(n), n) for n in range(9)}, OrderedDict(a=1), vars(Key(1))]
    values = (1.5, -(2**40), True, None, b"bytes", ["é", "π", "🙂"], {"key": tables})
    with truthprof.label(customer="acme"), holding():
        threading.Thread(target=descend, args=[14, values[-3:]]).start()
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(asyncio.wait_for(asyncio.shield(asyncio.sleep(99)), 99)) for _ in range(2)]
            await asyncio.sleep(0.03)
            _kept = work()
            addresses = {"lock": id(lock), "tables": list(map(id, tables)), "library": ctypes.CDLL(None)._handle}
            print(json.dumps(addresses), flush=True)
            sys.stdin.read()
            for task in tasks:
                task.cancel()


if __name__ == "__main__":
    asyncio.run(main())
