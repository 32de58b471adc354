"""What users can choose about a recording."""

from typing import Literal, NamedTuple, get_args

from truthprof.errors import TruthprofError

CaptureMode = Literal["preempt", "stop"]
Priority = Literal["real-time", "short-slice", "normal"]

MAX_RATE = 10_000
SMALLEST_MEAN, LARGEST_MEAN = 1000, 1 << 30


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
    #: Whether a launched program is made to note who acquires its locks.
    locks: bool = False
    heap: bool = False
    #: Bytes between samples of the heap. None adapts to their cost.
    heap_mean: int | None = None
    #: Whether a program that runs already starts the heap's probe itself.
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


def checked(options: Options) -> Options:
    """For callers that no command line stands before."""
    if options.rate is not None and not (isinstance(options.rate, int | float) and 1 <= options.rate <= MAX_RATE):
        raise TruthprofError(f"the rate must be a number from 1 to {MAX_RATE:,}")
    if options.heap_mean is not None and not SMALLEST_MEAN <= options.heap_mean <= LARGEST_MEAN:
        raise TruthprofError(f"heap_mean must be from {SMALLEST_MEAN:,} to {LARGEST_MEAN:,} bytes")
    for name, choices in [("capture", get_args(CaptureMode)), ("priority", get_args(Priority))]:
        if getattr(options, name) not in choices:
            raise TruthprofError(f"{name} must be one of {', '.join(choices)}")
    return options
