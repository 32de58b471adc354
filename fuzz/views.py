"""What must hold for any file: it gets a clear error, or else every view can show it."""

import contextlib
import json
import random
import zlib
from pathlib import Path
from typing import get_args

from click.testing import CliRunner

from truthprof.cli import truthprof
from truthprof.errors import TruthprofError
from truthprof.formats import callgrind, chrome_trace, firefox, folded, pprof, pstats, speedscope, spreadsheet
from truthprof.formats.loading import load
from truthprof.model.vocabulary import Grouping

_WRITERS = [callgrind, chrome_trace, firefox, folded, pprof, pstats, speedscope, spreadsheet]
_VIEWS = [
    *[["report"]] * 8,
    *(["report", "--by", grouping] for grouping in get_args(Grouping)),
    ["report", "--from", "0.01", "--hide", "main"],
    ["report", "--html", "-"],
    ["diff"],
    ["diff", "--json"],
]


def can_be_shown(path: Path) -> bool:
    """As JSON and in every format. Its content picks one metric and one other view, since all would take seconds."""
    try:
        profile = load(path)
    except TruthprofError:
        return False
    choose = random.Random(zlib.crc32(path.read_bytes())).choice
    metric = choose([profile.default_metric, choose(list(profile.units))])
    for command, *options in (["report", "--json"], choose(_VIEWS)):
        files = [str(path)] * (2 if command == "diff" else 1)
        result = CliRunner().invoke(truthprof, [command, *files, *options, f"--metric={metric}"])
        if result.exception and not isinstance(result.exception, TruthprofError):
            raise result.exception
        if "--json" in options and not result.exception:
            json.loads(result.stdout, parse_constant=int)  # NaN and Infinity are not JSON, and `int` refuses them.
    for writer in _WRITERS if profile.total(profile.default_metric) else []:
        with contextlib.suppress(TruthprofError):
            list(writer.write(profile, metric))
    return True
