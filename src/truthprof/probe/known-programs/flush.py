"""Many writes fill a buffer, and one small write pays for sending it all to the file."""

import tempfile

from _clock import race

SIZE = 2 << 20
CHUNK = bytes(1024)


def fills() -> None:
    file.seek(0)
    for _ in range(SIZE // len(CHUNK) - 1):
        file.write(CHUNK)


def overflows() -> None:
    file.write(CHUNK * 2)


def steady() -> None:
    for _ in range(20_000):
        pass


with tempfile.TemporaryFile(buffering=SIZE) as file:
    race(fills, overflows, steady, in_order=True)
