"""`--html [OUT]`, which several commands have."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from truthprof.cli.shared import Command, complain, refuse_to_lose, write_output
from truthprof.errors import TruthprofError

#: A recording with more samples is thinned as it is read.
_SAMPLES_FOR_A_SCREEN, _SAMPLES_FOR_A_PAGE = 1_500_000, 500_000


class PageCommand(click.Command):
    """In `run --html app.py`, the script is not the page. So OUT must look like a page, or follow the last argument."""

    #: After so many arguments, whatever follows `--html` can only be OUT.
    arguments = 1

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        args, place, seen = list(args), 0, 0
        valued = {name for param in self.params if not getattr(param, "is_flag", True) for name in param.opts}
        while place < len(args) and args[place] != "--":
            argument, following = args[place], "".join(args[place + 1 : place + 2])
            is_last = seen >= self.arguments and following[:1] not in ("", "-", "\0")
            if argument == "--html" and not (is_last or self._is_page(following)):
                args[place] = "--html="
            elif argument in valued:
                place += 1
            elif not argument.startswith("-"):
                if not ctx.allow_interspersed_args:
                    break  # The rest is the program's.
                seen += 1
            place += 1
        return super().parse_args(ctx, args)

    @staticmethod
    def _is_page(argument: str) -> bool:
        return argument == "-" or argument.startswith("/dev/") or argument.lower().endswith((".html", ".htm"))


def html_option(command: Command) -> Command:
    return click.option("--html", metavar="[OUT.html]", help="Write a page that works offline.")(command)


def check_page(output: str | None) -> None:
    """Before a long run, and not after it."""
    if output and output != "-":
        refuse_to_lose(Path(output), [])
        if Path(output).is_dir() or not os.access(output if Path(output).exists() else Path(output).parent, os.W_OK):
            raise TruthprofError(f"cannot write {output}: it is a folder, or its folder is missing or read-only")


def most_samples(html: str | None) -> int:
    return _SAMPLES_FOR_A_SCREEN if html is None else _SAMPLES_FOR_A_PAGE


def page_beside(file: Path) -> str:
    return str(file.with_suffix(".html") if file.is_file() else Path("profile.html"))


def write_page(output: str, page: str, inputs: Sequence[Path]) -> None:
    write_output(output, iter([page.encode(errors="backslashreplace")]), inputs)
    if output != "-":
        complain(f"wrote {output}")
