"""What a released version stored opens in every later one. Add a pair of files for each format version."""

from pathlib import Path

import pytest
from harness import Recording

RECORDINGS = Path(__file__).parent / "recordings"


@pytest.mark.parametrize("version", [1])
def test_it_opens_whole(version):
    recording = Recording(RECORDINGS / f"version-{version}.tprof")
    rows = (line.rpartition(" ") for line in (RECORDINGS / f"version-{version}.folded").read_text().splitlines())
    stored = {stack: int(microseconds) / 1e6 for stack, _, microseconds in rows}
    assert {";".join(stack): seconds for stack, seconds in recording.folded()} == pytest.approx(stored, abs=0.005)
    assert set(recording.seconds("--by", "thread")) == {"MainThread", "helper"}
