"""Three unlike jobs with a third of the time each: three_jobs.py SECONDS ROUNDS [EXTRA].

The amount of work is fixed, so a slow machine takes longer. `index` does EXTRA more of it.
"""

import json
import sys

DOCUMENT = json.dumps([{"id": number, "name": f"item {number}", "tags": ["a", "b"]} for number in range(50)])


def parse(times):
    for _ in range(times):
        json.loads(DOCUMENT)


def index(times):
    for _ in range(times):
        places = {}
        for place in range(200):
            places[place % 37] = places.get(place % 37, 0) + place


def render(times):
    for _ in range(times):
        "".join(sorted(f"<li>{number}</li>" for number in range(100)))


seconds, rounds, extra = float(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]) if sys.argv[3:] else 0
for _ in range(rounds):
    parse(round(27_300 * seconds / rounds))
    index(round(36_600 * seconds / rounds * (1 + extra)))
    render(round(39_900 * seconds / rounds))
