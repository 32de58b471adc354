"""Looks for typing errors in Python's own reference: rare words that are one slip away from a common one."""

import re
import string
from collections import Counter
from pydoc_data.topics import topics


def count_words(text):
    return Counter(word.lower() for word in re.findall(r"\b[A-Za-z]{3,}\b", text))


def slips(word):
    for place in range(len(word)):
        start, rest = word[:place], word[place:]
        yield start + rest[1:]
        yield start + rest[1:2] + rest[0] + rest[2:]
        for letter in string.ascii_lowercase:
            yield start + letter + rest[1:]


def find_typos(counts):
    common = [word for word, count in counts.items() if count >= 5]
    for word in sorted(word for word, count in counts.items() if count <= 2):
        for candidate in slips(word):
            if candidate in common and candidate != word[:-1]:
                yield word, candidate
                break


for rare, usual in find_typos(count_words("\n".join(topics.values()))):
    print(f"{rare}: did you mean {usual}?")
