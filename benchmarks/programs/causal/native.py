"""Native code runs without the GIL, beside Python."""

from concurrent.futures import ThreadPoolExecutor

from _edits import compute, digest, done, left


def checksum():
    digest(12 * left("checksum"))


def index():
    compute(4 * left("index"))


with ThreadPoolExecutor(2) as pool:
    while True:
        for future in [pool.submit(checksum), pool.submit(index)]:
            future.result()
        done()
