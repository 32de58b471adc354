"""What the benchmarks share: the tools under test, and how a target is judged."""

import os
import platform
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(__file__).resolve().parent / "programs"
TOOLS = Path(sys.executable).parent
TRUTHPROF = TOOLS / "truthprof"

_missed = []


def python(version):
    path = Path(os.environ.get("TRUTHPROF_PYTHONS", ROOT / ".pythons"), version, "bin/python")
    if not path.exists():
        sys.exit(f"{path} is missing; run tools/install_pythons")
    return path


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    kernel = platform.release().partition("-")[0]
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, Linux {kernel}"


def describe_machine():
    print(machine(), end="\n\n")


def judge(what, value, most, unit=""):
    print(f"{'met   ' if value <= most else 'MISSED'}  {what}: {value:.3g}{unit} (target: at most {most:g}{unit})")
    if value > most:
        _missed.append(what)


def finish():
    sys.exit(bool(_missed))
