"""Lets a program state what each of its functions allocates. `BYTE * n` is one allocation, of n + OVERHEAD bytes."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

BYTE, OVERHEAD = b"x", sys.getsizeof(b"")


def slots(count: int) -> tuple[list[int], list[object]]:
    """Places to loop over and to keep things in, made beforehand so that the loop allocates nothing else."""
    return list(range(count)), [None] * count


def publish(**functions: dict[str, Iterable[int]]) -> None:
    """By function and metric, the size of each allocation that counts towards it."""
    truth = {
        function: {metric: list(Counter(sizes).items()) for metric, sizes in metrics.items()}
        for function, metrics in functions.items()
    }
    Path(os.environ.get("TRUTH_OUT", os.devnull)).write_text(json.dumps(truth))


def all_kept(sizes: list[int]) -> dict[str, Iterable[int]]:
    return dict.fromkeys(["alloc", "live", "peak"], sizes)
