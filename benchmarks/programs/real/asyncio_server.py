"""A JSON server on a loopback port, and 100 clients, in one event loop."""

import asyncio
import json
import sys


async def serve(reader, writer):
    async for line in reader:
        writer.write(json.dumps({"sorted": sorted(json.loads(line))}).encode() + b"\n")
        await writer.drain()
    writer.close()


async def ask(address, times):
    reader, writer = await asyncio.open_connection(*address)
    for n in range(times):
        writer.write(json.dumps([n * k % 97 for k in range(30)]).encode() + b"\n")
        json.loads(await reader.readline())
    writer.close()


async def main(size):
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        await asyncio.gather(*(ask(server.sockets[0].getsockname(), int(100 * size)) for _ in range(100)))


asyncio.run(main(float(sys.argv[1])))
