"""Fresh memory is paid for in the kernel, by the first code to touch it. The second touch is cheap."""

import mmap

from _clock import race

SIZE = 1 << 20
FILL = bytes(SIZE)
memory = mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE)


def releases() -> None:
    memory.madvise(mmap.MADV_DONTNEED)


def touches() -> None:
    memory[:] = FILL


def retouches() -> None:
    memory[:] = FILL


def steady() -> None:
    for _ in range(25_000):
        pass


race(releases, touches, retouches, steady, in_order=True)
