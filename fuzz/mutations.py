"""Changes that keep an input well formed, and so get past its syntax to the code that interprets it."""

import math
import random
import re
import struct
from typing import Any

INTEGERS = [-(2**63), -(2**40), -2, -1, 0, 1, 2, 3, 2**31 - 1, 2**32, 2**53, 2**62, 2**63 - 1, 2**64 - 1]
_REALS = [-1.0, 0.0, 5e-324, 1e-200, 1e-20, 1e18, 9e29, 1e308, math.inf, math.nan]
_TEXTS = ["", " ", "\0", "\n", "[/]", "wall", "cpu", "calls", "resumes", "alloc", "live", "bytes", "count", "[probe]"]
_NUMBER = re.compile(rb"-?\d+(?:\.\d+)?")


def with_odd_number(text: bytes) -> bytes:
    if not (numbers := list(_NUMBER.finditer(text))):
        return text
    start, end = random.choice(numbers).span()
    return b"%s%r%s" % (text[:start], random.choice([*INTEGERS, *_REALS, 10**400]), text[end:])


def with_odd_member(document: Any) -> Any:
    """Going down from the top gives a short list as good a chance as a long one."""
    match document:
        case list() if random.random() < 0.02:
            return []
        case dict() | list() if document:
            key = random.choice(list(document) if isinstance(document, dict) else range(len(document)))
            changed = document.copy()
            if random.random() < 0.04:
                del changed[key]
            else:
                changed[key] = with_odd_member(document[key])
            return changed
        case tuple():
            return tuple(with_odd_member(list(document)))
        case bool():
            return not document
        case int():
            return random.choice([*INTEGERS, document // 2, document - 1, document + 1])
        case float() | None:
            return random.choice(_REALS)
        case str():
            return random.choice(_TEXTS)
        case bytes() if len(document) > 256:  # A table of numbers.
            at = random.randrange(0, len(document) - 7, 8)
            return document[:at] + struct.pack("<d", random.choice(_REALS)) + document[at + 8 :]
        case bytes():
            return random.choice([*map(str.encode, _TEXTS), b"\xff", b"\xed\xa0\x80"])
    return document
