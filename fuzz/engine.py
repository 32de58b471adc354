"""Runs one target under atheris, with caps on time and memory: `python -m fuzz.engine TARGET SECONDS FOUND CORPUS`."""

import contextlib
import random
import resource
import sys
import traceback
import warnings
import zlib
from pathlib import Path

import atheris

from fuzz.target import Target

_SECONDS_FOR_AN_INPUT, _MEGABYTES = 20, 2048
_GUIDED_BY = [f"truthprof.{package}" for package in ("formats", "target", "model", "record", "cli", "fleet")]


def fuzz(name: str, target: Target, seconds: str, found: Path, corpus: Path) -> None:
    """It goes on after an exception, and keeps one input for each line that raises one. It ends the process."""
    places = []

    def check(data: bytes) -> None:
        try:
            target.check(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            if (place := [(f.filename, f.lineno) for f in frames if "/truthprof/" in f.filename][-1:]) not in places:
                places.append(place)
                (kept := found / f"{name}-{zlib.crc32(data):08x}").write_bytes(data)
                print(f"FAULT {kept}\n{traceback.format_exc()}", file=sys.stderr)

    def mutate(data: bytes, longest: int, _seed: int) -> bytes:
        if random.random() < 0.7:
            with contextlib.suppress(Exception):  # It was not well formed to begin with.
                return target.mutate(data)[:longest]
        return bytes(atheris.Mutate(data, longest))

    for number, seed in enumerate(target.seeds()):
        assert target.check(seed)
        (corpus / str(number)).write_bytes(seed)
    warnings.simplefilter("error", RuntimeWarning)  # numpy has met an overflow, or made a NaN.
    resource.setrlimit(resource.RLIMIT_DATA, (_MEGABYTES << 20,) * 2)
    limits = [f"-max_total_time={seconds}", f"-timeout={_SECONDS_FOR_AN_INPUT}", f"-rss_limit_mb={_MEGABYTES}"]
    output = [f"-artifact_prefix={found}/{name}-", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *limits, *output, str(corpus)], check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    name, seconds, found, corpus = sys.argv[1:]
    with atheris.instrument_imports(include=_GUIDED_BY):  # Commands import much only as they run.
        from fuzz.targets import TARGETS

        fuzz(name, TARGETS[name], seconds, Path(found), Path(corpus))
