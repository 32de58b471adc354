"""What users can choose about a recording."""

from typing import Literal, NamedTuple

CaptureMode = Literal["preempt", "stop"]
Priority = Literal["real-time", "short-slice", "normal"]

MAX_RATE = 10_000


class Options(NamedTuple):
    #: Samples a second. None starts at 1,000 and eases.
    rate: float | None = None
    duration: float | None = None
    capture: CaptureMode = "preempt"
    #: The most urgent scheduling that the sampler may ask for.
    priority: Priority = "real-time"
