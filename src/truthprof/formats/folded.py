"""Folded stacks, as flame graph tools read them: `root;...;leaf weight`, one stack to a line."""

from typing import IO

import numpy as np

from truthprof.profile.arrays import sum_by
from truthprof.profile.model import Frame, Profile
from truthprof.profile.text import printable
from truthprof.profile.transforms import merge_columns

#: Deeper stacks keep this many frames at each end. Otherwise the output grows with the square of the depth.
_KEPT_AT_EACH_END = 1024


def write(profile: Profile, metric: str, out: IO[str]) -> None:
    """Times are in microseconds."""
    profile = merge_columns(profile)
    weights = sum_by(profile.samples.stack + 1, profile.weights(metric), len(profile.stacks) + 1)[1:]
    # Rounding the running sum keeps the total.
    microseconds = np.diff(np.rint(np.cumsum(weights) * 1e6), prepend=0).astype(np.int64)
    names = [_spell(frame) for frame in profile.frames]
    for stack in np.flatnonzero(microseconds).tolist():
        path = [names[frame] for frame in profile.stacks.path(stack)]
        if len(path) > 2 * _KEPT_AT_EACH_END + 1:
            path[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = ["[frames cut]"]
        out.write(f"{';'.join(path)} {microseconds[stack]}\n")


def _spell(frame: Frame) -> str:
    text = f"{frame.function} ({frame.file}:{frame.line})" if frame.file or frame.line else frame.function
    return printable(text).replace(";", r"\x3b")
