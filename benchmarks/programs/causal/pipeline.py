"""Two stages with a bounded queue between them. The consumer is the slower."""

import queue

from _edits import compute, done, forever, left, wait

items = queue.Queue(8)


def produce():
    compute(4 * left("produce"))


def consume():
    wait(10 * left("consume"))


forever(lambda: (produce(), items.put(None)), lambda: (items.get(), consume(), done()))
