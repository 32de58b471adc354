"""Runs CPython's own tests of signals, processes and threads with and without truthprof, and compares the results."""

import argparse
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from common import TRUTHPROF, finish, judge

SUITES = ["test_signal", "test_subprocess", "test_threading", "test_asyncio"]


def results(prefix, python, suite, scratch):
    xml = scratch / "results.xml"
    xml.unlink(missing_ok=True)
    subprocess.run([*prefix, python, "-m", "test", "--junit-xml", xml, suite], cwd=scratch, capture_output=True)
    return {
        case.get("name"): next((note.tag for note in case if note.tag in ("error", "failure", "skipped")), "passed")
        for case in ElementTree.parse(xml).iter("testcase")
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has the `test` package, which conda-forge's lack")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        ours = [TRUTHPROF, "run", "--rate", "1000", "-o", scratch / "out.tprof", "--"]
        for suite in SUITES:
            bare, profiled = (results(prefix, args.python, suite, scratch) for prefix in ([], ours))
            changed = [name for name in bare | profiled if bare.get(name) != profiled.get(name)]
            passed = list(bare.values()).count("passed")
            judge(f"{suite}: of {len(bare):,} results ({passed:,} passes), those that differ", len(changed), 0)
            for name in changed:
                print(f"        {name}: {bare.get(name)} alone, {profiled.get(name)} under truthprof")
    finish()


if __name__ == "__main__":
    main()
