"""The producer leaves duplicates, and the consumer pays for them. The edit makes it leave fewer."""

import queue

from _edits import compute, done, forever, left

batches = queue.Queue(4)


def produce():
    for _ in range(round(4 * left("produce"))):
        compute(0.25)
        yield "duplicate"


def consume(batch):
    compute((2 + 2 * len(batch)) * left("consume"))


forever(lambda: batches.put(list(produce())), lambda: (consume(batches.get()), done()))
