"""What must hold for any file: it gets a clear error, or else every view can show it."""

import json
import random
import zlib
from pathlib import Path
from typing import get_args

from click.testing import CliRunner

from truthprof.cli import truthprof
from truthprof.errors import TruthprofError
from truthprof.formats.loading import load
from truthprof.model.vocabulary import Grouping

_EXPORTS = ["folded", "speedscope", "pprof", "pstats", "callgrind", "firefox", "chrome", "csv"]
_VIEWS = [
    *[["report"], ["report", "--json"]] * 5,
    *(["report", "--by", grouping] for grouping in get_args(Grouping)),
    *(["export", "--format", format] for format in _EXPORTS),
    ["report", "--from", "0.01", "--hide", "main"],
    ["report", "--html", "-"],
    ["diff"],
    ["diff", "--json"],
]


def can_be_shown(path: Path) -> bool:
    """The content picks one view and one metric, since all of them together would take seconds."""
    choose = random.Random(zlib.crc32(path.read_bytes())).choice
    command, *options = choose(_VIEWS)
    try:
        metrics = list(load(path).units)
    except TruthprofError:
        return False
    files = [str(path)] * (2 if command == "diff" else 1)
    options += choose([[], [f"--metric={choose(metrics)}"]])
    result = CliRunner().invoke(truthprof, [command, *files, *options])
    if result.exception and not isinstance(result.exception, TruthprofError):
        raise result.exception
    if "--json" in options and not result.exception:
        json.loads(result.stdout, parse_constant=int)  # NaN and Infinity are not JSON, and `int` refuses them.
    return True
