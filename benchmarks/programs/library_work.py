"""Keeps one thread busy in the standard library, with stacks as varied as a real program's.

library_work.py SECONDS
"""

import ast
import difflib
import io
import json
import pprint
import random
import sys
import time
import tokenize
from pathlib import Path

sources = [path.read_text()[:20_000] for path in sorted(Path(ast.__file__).parent.glob("[a-f]*.py"))]
trees = [ast.parse(Path(module.__file__).read_text()) for module in (json, pprint, tokenize)]
jobs = [
    lambda: ast.unparse(random.choice(trees)),
    lambda: pprint.pformat([line.split() for line in random.choice(sources).splitlines()]),
    lambda: list(tokenize.generate_tokens(io.StringIO(Path(json.__file__).read_text()).readline)),
    lambda: list(difflib.unified_diff(*(text.splitlines() for text in random.sample(sources, 2)))),
]
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    random.choice(jobs)()
