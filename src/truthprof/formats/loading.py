"""Opens a profile in any format that truthprof reads, telling them apart by content."""

import gzip
import importlib
import io
import math
import zlib
from pathlib import Path
from typing import BinaryIO

from truthprof.errors import TruthprofError
from truthprof.formats.source import Source, Unreadable
from truthprof.formats.tprof import reader as tprof
from truthprof.formats.tprof.schema import MAGIC
from truthprof.model.profile import Profile

#: For other tools' files, once unpacked.
MAX_SIZE = 512 << 20
#: The more distinctive come first. Any other text is taken for folded stacks.
_READERS = ("speedscope", "pyinstrument", "scalene", "pstats", "callgrind", "perf_script", "pprof", "folded")
_GZIP = b"\x1f\x8b"
_NEAR_MISSES = {
    b"PERFILE2": "is perf's own data; read the output of `perf script` instead",
    b"MOJ": "is Austin's binary format; convert it with mojo2austin",
    b"\xff\xfe": "is UTF-16 text; save it as UTF-8",
    b"\xfe\xff": "is UTF-16 text; save it as UTF-8",
}
_UNKNOWN = (
    "is not a truthprof recording, nor folded stacks, speedscope, pprof, pstats, callgrind, perf script, "
    "pyinstrument or Scalene output"
)


def load(path: Path, salvage: bool = False, most_samples: float = math.inf) -> Profile:
    """A recording of ours that has more than `most_samples` is thinned, without bias."""
    try:
        with path.open("rb") as file:
            if file.peek().startswith(MAGIC) and file.seekable():
                return tprof.read(file, path, salvage, most_samples)
            data = _unpacked(file, path)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TruthprofError(f"{path} is a truncated or damaged gzip file: {error}") from None
    except OSError as error:
        raise TruthprofError(f"cannot read {path}: {error.strerror}") from None
    if not data:
        raise TruthprofError(f"{path} is empty")
    if MAGIC.startswith(data[: len(MAGIC)]):
        return tprof.read(io.BytesIO(data), path, salvage)
    for start, advice in _NEAR_MISSES.items():
        if data.startswith(start):
            raise TruthprofError(f"{path} {advice}")
    source = Source(path.name, data)
    del data
    try:
        return _read_foreign(source, path)
    except TruthprofError:
        if path.suffix != ".py":
            raise
        raise TruthprofError(f"{path} is a program, not a profile; record it with `truthprof run {path}`") from None


def _unpacked(file: BinaryIO, path: Path) -> bytes:
    too_large = TruthprofError(f"{path} holds more than {MAX_SIZE >> 20} MiB, the limit for such files")
    if path.stat().st_size > MAX_SIZE or len(data := file.read(MAX_SIZE + 1)) > MAX_SIZE:
        raise too_large
    if not data.startswith(_GZIP):
        return data
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as packed:
        size = packed.seek(MAX_SIZE + 1)  # Measures it without keeping it, in case it is a bomb.
        if size > MAX_SIZE:
            raise too_large
        packed.seek(0)
        return packed.read(size)


def _read_foreign(source: Source, path: Path) -> Profile:
    kind = "JSON"
    try:
        for name in _READERS:
            reader = importlib.import_module(f"truthprof.formats.{name}")
            if reader.recognises(source):
                kind = reader.NAME
                profile: Profile = reader.read(source)
                return profile
    except Unreadable as error:
        raise TruthprofError(f"cannot read {path} as {kind}: {error}") from None
    except OverflowError:
        raise TruthprofError(f"cannot read {path} as {kind}: a number in it is too large") from None
    raise TruthprofError(f"{path} {_UNKNOWN}")
