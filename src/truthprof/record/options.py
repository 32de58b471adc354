"""What users can choose about a recording."""

import re
from typing import Literal, NamedTuple, get_args

from truthprof.errors import TruthprofError

CaptureMode = Literal["preempt", "stop"]
Priority = Literal["real-time", "short-slice", "normal"]

MAX_RATE = 10_000
SMALLEST_MEAN, LARGEST_MEAN = 1000, 1 << 30
#: A counting run's times are never shown, but it is the sampler that follows the program.
_COUNTING_RATE = 20
_NEEDING_TRUE_TIMES = {
    "--trace": "trace",
    "--native": "native",
    "--counters": "counters",
    "--args": "arguments",
    "--rate": "rate",
    "--locks": "locks",
}
_FUNCTION = re.compile(r"(.+:)?([^.:]+\.)*(\w+|<\w+>)")
_USAGE_ERROR = 2


class Options(NamedTuple):
    #: Samples a second. None starts at 1,000 and eases.
    rate: float | None = None
    duration: float | None = None
    capture: CaptureMode = "preempt"
    #: The most urgent scheduling that the sampler may ask for.
    priority: Priority = "real-time"
    native: bool = False
    counters: bool = False
    #: The functions whose arguments are recorded.
    arguments: tuple[str, ...] = ()
    #: Whether the program is made to note who acquires its locks.
    locks: bool = False
    heap: bool = False
    #: Bytes between samples of the heap. None adapts to their cost.
    heap_mean: int | None = None
    #: Whether a program that runs already starts the probes itself.
    invited: bool = False
    tables: bool = False
    #: Whether calls are counted by function, and by caller too.
    calls: bool = False
    callers: bool = False
    #: The functions whose every call is timed.
    trace: tuple[str, ...] = ()
    #: The share of each process's time that an agent may take.
    budget: float | None = None

    @property
    def samples_heap(self) -> bool:
        return self.heap or self.heap_mean is not None

    @property
    def probing_flags(self) -> list[str]:
        """The options that are chosen, of those that cannot do without a probe in the program."""
        needs = {"--heap": self.samples_heap, "--locks": self.locks, "--trace": self.trace}
        return [flag for flag, chosen in (needs | {"--callers": self.callers, "--calls": self.calls}).items() if chosen]


def checked(options: Options) -> Options:
    """Refuses what is wrong or cannot be had together, and fills in what follows from the rest."""
    if options.rate is not None and not (isinstance(options.rate, int | float) and 1 <= options.rate <= MAX_RATE):
        raise TruthprofError(f"the rate must be a number from 1 to {MAX_RATE:,}")
    if options.heap_mean is not None and not SMALLEST_MEAN <= options.heap_mean <= LARGEST_MEAN:
        raise TruthprofError(f"heap_mean must be from {SMALLEST_MEAN:,} to {LARGEST_MEAN:,} bytes")
    for name, choices in [("capture", get_args(CaptureMode)), ("priority", get_args(Priority))]:
        if getattr(options, name) not in choices:
            raise TruthprofError(f"{name} must be one of {', '.join(choices)}")
    for name in options.trace:
        if not _FUNCTION.fullmatch(name):
            advice = "write it as f, Class.f, module.f or file.py:f"
            raise TruthprofError(f"--trace {name!r} names no function; {advice}", _USAGE_ERROR)
    if not (options.calls or options.callers):
        return options
    spoilt = [("distorts times", flag) for flag, name in _NEEDING_TRUE_TIMES.items() if getattr(options, name)]
    for reason, flag in spoilt + [("allocates at each call", "--heap")] * options.samples_heap:
        counting = "--callers" if options.callers else "--calls"
        raise TruthprofError(f"{counting} {reason}, so it cannot go with {flag}; record each by itself", _USAGE_ERROR)
    return options._replace(calls=True, rate=_COUNTING_RATE)
