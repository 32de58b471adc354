"""truthprof with a chosen fault: broken_profiler.py FAULT OUT COMMAND..."""

import re
import subprocess
import sys
from pathlib import Path

fault, out, *command = sys.argv[1:]
truthprof = [sys.executable, "-m", "truthprof"]
subprocess.run([*truthprof, "run", "-o", f"{out}.tprof", "--", *command], check=True)
folded = subprocess.check_output(
    [*truthprof, "export", f"{out}.tprof", "--metric", "cpu" if fault == "blind" else "wall"], text=True
)
rows = [line.rsplit(" ", 1) for line in folded.splitlines()]
if fault == "drops":
    rows = [(stack, int(weight) * (0.75 if ";lengthy " in stack else 1)) for stack, weight in rows]
elif fault == "shifts":
    rows = [(re.sub(r":(\d+)\)", lambda line: f":{int(line[1]) + 1})", stack), weight) for stack, weight in rows]
elif fault == "tears":
    rows = [(stack.replace(";b2 ", ";a2 "), weight) for stack, weight in rows]
Path(out).write_text("".join(f"{stack} {weight}\n" for stack, weight in rows))
