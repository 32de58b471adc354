"""Names a program by its command line, without recording its arguments."""

import re
from collections.abc import Sequence
from pathlib import Path

_INTERPRETER = re.compile(r"python[\d.]*t?")


def is_python(command: Sequence[str]) -> bool:
    return bool(_INTERPRETER.fullmatch(Path(command[0]).name))


def title_for(command: Sequence[str]) -> str:
    """The name of the script, module or command. Other arguments may be secret, and are not recorded."""
    if is_python(command):
        arguments = iter(command[1:])
        for argument in arguments:
            if argument == "-m":
                return next(arguments, "python")
            if argument in ("-X", "-W"):
                next(arguments, None)
            elif not argument.startswith("-"):
                return Path(argument).name
            elif argument == "-" or "c" in argument or "m" in argument:
                break
    return Path(command[0]).name
