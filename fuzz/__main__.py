"""Fuzz truthprof's parsers, one after another. The inputs that show faults are kept in fuzz/found."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from fuzz.targets import TARGETS

_FOUND = Path(__file__).with_name("found")


def survives(name: str, seconds: int) -> bool:
    print(f"== {name}", file=sys.stderr)
    began = _FOUND.stat().st_mtime_ns
    with tempfile.TemporaryDirectory() as corpus:
        status = subprocess.call([sys.executable, "-m", "fuzz.engine", name, str(seconds), _FOUND, corpus])
    return not status and all(kept.stat().st_mtime_ns <= began for kept in _FOUND.glob(f"{name}-*"))


def main() -> None:
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", choices=list(TARGETS), help="all, if none is named")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="only try this kept input again")
    options = parser.parse_args()
    if options.replay:
        warnings.simplefilter("error", RuntimeWarning)
        accepted = TARGETS[options.replay.name.partition("-")[0]].check(options.replay.read_bytes())
        print("accepted" if accepted else "refused")
        return
    _FOUND.mkdir(exist_ok=True)
    if faulty := [name for name in options.targets or TARGETS if not survives(name, options.seconds)]:
        sys.exit(f"Faults in: {', '.join(faulty)}")


main()
