"""Makes a window of a recording."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.fleet.identity import PROCESS_KEYS
from truthprof.fleet.pool import Pool
from truthprof.formats.tprof.reader import Recording
from truthprof.formats.tprof.schema import is_recording
from truthprof.model.arrays import sum_by
from truthprof.model.digest import Digest
from truthprof.model.profile import Profile
from truthprof.model.vocabulary import ALLOC, LIVE


def window_from(path: Path, labels: Mapping[str, str]) -> Digest:
    """Its id comes from its content, so it counts once however often it is added."""
    try:
        with path.open("rb") as file:
            if not is_recording(path):
                raise TruthprofError(f"{path} is not a truthprof recording, so it does not say when it was made")
            checksum = hashlib.file_digest(file, "sha256").digest()
            file.seek(0)
            found = (recording := Recording(file, path)).read_as_stored()
    except OSError as error:
        raise TruthprofError(f"cannot read {path}: {error.strerror}") from None
    pool, keys = Pool(), list(dict.fromkeys([*PROCESS_KEYS, *labels]))
    if isinstance(found, Digest):
        pool.add_digest(found, lambda own: {**own, **labels})
        keys = list(dict.fromkeys([*found.process_keys, *keys]))
        number, dropped = found.id, found.dropped
    elif not found.provenance.complete and _is_being_written(path):
        raise TruthprofError(f"{path} is still being recorded; it would count twice if it were added again later")
    else:
        owner = {"service": found.title.removesuffix(".py"), **labels}
        pool.add_profile(_with_mean_live(found), [owner], np.zeros(len(found.samples), np.int64), np.ones(1))
        number, dropped = int.from_bytes(checksum[:8], "little") >> 1, 0
    facts = {"title": found.title, "started": recording.started, "provenance": found.provenance, "dropped": dropped}
    window = pool.digest(found.elapsed, id=number, process_keys=keys, **facts)
    if not window.keys.size:
        raise TruthprofError(f"{path} holds no samples")
    return window


def _is_being_written(path: Path) -> bool:
    """A recorder writes several times a second."""
    return abs(time.time() - path.stat().st_mtime) < 2


def _with_mean_live(profile: Profile) -> Profile:
    """A recording's `live` is what was held at its end. A window's is the mean over its time."""
    if ALLOC not in profile.units:
        return profile
    heap = profile.heap
    time_held = heap.end.clip(0, profile.elapsed) - heap.start.clip(0, profile.elapsed)
    mean = sum_by(heap.block, heap.held * time_held / profile.elapsed, len(heap.chance) + 1)
    weights = {**profile.samples.weights, LIVE: mean[profile.samples.block]}
    return replace(profile, samples=replace(profile.samples, weights=weights))
