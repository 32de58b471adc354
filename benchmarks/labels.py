"""What a label and the middleware cost the program, whether or not it is being profiled."""

import os
import subprocess

from common import ROOT, describe_machine, finish, judge, python

TIMER = """
import timeit, truthprof
def best(statement): return min(timeit.repeat(statement, globals=globals(), number=50_000, repeat=7)) / 50_000 * 1e6
def bare(environ, start): start("200 OK", []); return [b""]
wrapped, call = truthprof.WSGIMiddleware(bare), "({'PATH_INFO': '/item/1'}, lambda *_: None)"
print(best("with truthprof.label(route='/item'): pass"), best("wrapped" + call) - best("bare" + call))
"""

describe_machine()
for version in ["3.11", "3.13", "3.14t", "3.15"]:
    printed = subprocess.check_output([python(version), "-c", TIMER], env=os.environ | {"PYTHONPATH": f"{ROOT}/src"})
    label, request = map(float, printed.split())
    judge(f"{version}: a label (and a request through the middleware takes {request:.1f} µs)", label, 1, " µs")
finish()
