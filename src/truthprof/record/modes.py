"""Sets the calling process up to take samples."""

import os
import sys

from truthprof.errors import TruthprofError
from truthprof.record.capture import Capture
from truthprof.record.options import CaptureMode
from truthprof.record.preempt import Preemption
from truthprof.record.priority import MACHINES
from truthprof.record.stop import Stopping


def open_capture(mode: CaptureMode) -> Capture:
    if os.uname().machine not in MACHINES or sys.maxsize < 1 << 32:
        raise TruthprofError(f"sampling needs a 64-bit Python on {' or '.join(MACHINES)}")
    return Preemption() if mode == "preempt" else Stopping()
