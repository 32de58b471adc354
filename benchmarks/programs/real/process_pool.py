"""Sixteen processes compare texts."""

import difflib
import multiprocessing
import random
import sys


def likeness(seed):
    words = random.Random(seed).choices(dir(difflib), k=600)
    return difflib.SequenceMatcher(None, words[:400], words[200:], autojunk=False).ratio()


if __name__ == "__main__":
    with multiprocessing.Pool(16) as pool:
        pool.map(likeness, range(int(1000 * float(sys.argv[1]))), chunksize=10)
