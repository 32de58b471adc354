"""Records one run and shows nothing, which takes half the time of `truthprof run`. It exits as the program did."""

import json
import os
import sys
from pathlib import Path

from truthprof.errors import TruthprofError
from truthprof.record.options import Options
from truthprof.record.output import Output
from truthprof.record.session import Session


def main(file: str, options: str, *command: str) -> int | str:
    try:
        outcome = Session(command, "", Output(Path(file), replace=True), Options(**json.loads(options))).record()
    except TruthprofError as error:
        return str(error)
    status = os.waitstatus_to_exitcode(outcome.wait_status or 0)
    if not status and outcome.problems and (outcome.cut_short or not outcome.samples):
        return outcome.problems[0]
    return status if status >= 0 else f"signal {-status} ended it"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
