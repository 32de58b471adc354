"""Turns the pickle that kernprof has just written into speedscope's JSON, in place. It runs in line_profiler's Python.

A line's time includes what the line called, and there are no stacks.
"""

import json
import pickle
import sys
from pathlib import Path

path = Path(sys.argv[1])
stats = pickle.loads(path.read_bytes())
lines = [
    ({"name": name, "file": file, "line": line}, ticks * stats.unit)
    for (file, _, name), timings in stats.timings.items()
    for line, _, ticks in timings
]
profile = {
    "type": "sampled",
    "unit": "seconds",
    "samples": [[index] for index in range(len(lines))],
    "weights": [seconds for _, seconds in lines],
}
path.write_text(json.dumps({"shared": {"frames": [frame for frame, _ in lines]}, "profiles": [profile]}))
