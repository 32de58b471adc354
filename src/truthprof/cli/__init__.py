"""The command line. Each command imports what it needs only when it runs, so that starting is quick."""

import io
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
    try:
        truthprof(prog_name="truthprof")
    except TruthprofError as error:
        complain(str(error))
        sys.exit(error.status)
