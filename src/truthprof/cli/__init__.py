"""The command line. Each command imports what it needs only when it runs, so that starting is quick."""

import gc
import io
import os
import sys

import click

from truthprof.cli.agent import agent
from truthprof.cli.attach import attach
from truthprof.cli.audit import audit
from truthprof.cli.causal import causal
from truthprof.cli.compare import compare
from truthprof.cli.completion import completion
from truthprof.cli.diff import diff
from truthprof.cli.dump import dump
from truthprof.cli.export import export
from truthprof.cli.ingest import ingest
from truthprof.cli.query import query
from truthprof.cli.report import report
from truthprof.cli.run import run
from truthprof.cli.scale import scale
from truthprof.cli.shared import complain
from truthprof.cli.top import top
from truthprof.errors import TruthprofError

#: `run` gives its program the environment that we were started with.
_PASS_ON_OUR_ENVIRONMENT = {"audit", "causal", "compare", "scale"}


@click.group(
    commands=[
        run,
        attach,
        top,
        report,
        diff,
        export,
        dump,
        scale,
        causal,
        compare,
        audit,
        agent,
        query,
        ingest,
        completion,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="truthprof", prog_name="truthprof")
def truthprof() -> None:
    """The Python profiler whose numbers are checked.

    Start with: truthprof run app.py
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if not _PASS_ON_OUR_ENVIRONMENT.intersection(sys.argv[1:3]):
        # Else NumPy starts a spinning thread for each CPU. We fork, and multiply no large matrices.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    try:
        truthprof(prog_name="truthprof")
    except TruthprofError as error:
        complain(str(error))
        sys.exit(error.status)
    finally:
        gc.freeze()  # Else the interpreter would search them all again as it ends.
