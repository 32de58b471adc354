"""Runs the script that arguments.json names, and writes its seconds and its peak resident bytes to result.json."""

import json
import re
import runpy
import sys
import time
from pathlib import Path

sys.argv = json.loads(Path("arguments.json").read_text())
began = time.perf_counter()
runpy.run_path(sys.argv[0], run_name="__main__")
seconds = time.perf_counter() - began
peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
Path("result.json").write_text(json.dumps([seconds, peak]))
