"""Finds or builds the allocator hook. The package's build runs this file too, so it imports nothing of ours."""

import os
import platform
import shlex
import subprocess
import tempfile
import zlib
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "probe/hook.c"
# Its calls must stay calls through its own PLT, which is bound as it loads.
_FLAGS = "-O2 -shared -fPIC -fplt -fno-builtin -fvisibility=hidden -Wl,-z,now,-z,nodelete,-Bsymbolic"


def file_name() -> str:
    """It changes with whatever goes into it, so no build is ever stale."""
    recipe = SOURCE.read_bytes() + os.fsencode(_FLAGS + os.environ.get("TRUTHPROF_CFLAGS", ""))
    return f"hook-{platform.machine()}-{zlib.crc32(recipe):08x}.so"


def build(folder: Path) -> Path:
    """Raises OSError if there is no compiler, and CalledProcessError if it fails."""
    compiler, flags = os.environ.get("CC") or "cc", f"{_FLAGS} {os.environ.get('TRUTHPROF_CFLAGS', '')}"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        built = Path(scratch, file_name())
        command = [*shlex.split(f"{compiler} {flags}"), str(SOURCE), "-o", str(built), f"-Wl,-soname,{built.name}"]
        command += ["-lm", "-ldl", "-pthread"]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        return built.replace(folder / built.name)


def find_or_build() -> Path:
    """The one that came with the package, or else one in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "truthprof").absolute()
    found = (path for folder in (SOURCE.parent, cache) if (path := folder / file_name()).exists())
    return next(found, None) or build(cache)
