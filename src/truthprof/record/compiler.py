"""Gets the allocator hook, or says what is missing to build it."""

import subprocess
from pathlib import Path

from truthprof.errors import TruthprofError
from truthprof.record.hook_library import find_or_build


def hook_library() -> Path:
    try:
        return find_or_build()
    except (OSError, subprocess.CalledProcessError) as error:
        lines = error.stderr.splitlines() if isinstance(error, subprocess.CalledProcessError) else []
        reason = next(
            (line for line in lines if "error" in line), f"{error}" if isinstance(error, OSError) else "it failed"
        )
        raise TruthprofError(
            f"--heap needs a C compiler, once, to build its allocator hook; install gcc or set CC ({reason})"
        ) from None
