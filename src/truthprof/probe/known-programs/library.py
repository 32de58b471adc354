"""Real library code: some of it many small Python calls, and some of it mostly C."""

import difflib
import json
from fractions import Fraction

from _clock import race

WORDS = [f"word{number % 37}" for number in range(150)]
RECORDS = [{"id": number, "tags": WORDS[:5], "price": number / 7} for number in range(300)]


def compares() -> None:
    difflib.SequenceMatcher(None, WORDS, WORDS[::-1][:40]).ratio()


def sums() -> None:
    sum(Fraction(1, number) for number in range(1, 300))


def encodes() -> None:
    json.loads(json.dumps(RECORDS))


race(compares, sums, encodes)
