"""What a .tprof file holds. docs/reference.md describes each field; times are microseconds."""

import struct
from pathlib import Path
from typing import Annotated

import msgspec

from truthprof.model.hash_tables import SampledTable
from truthprof.model.traces import Trace
from truthprof.model.vocabulary import Unit

MAGIC = b"\x89TPROF\r\n"
VERSION = 1
#: The magic, the version, and the length of the part of the file that has been written in full.
HEADER = struct.Struct("<8sIQ")
BLOCK_LENGTH = struct.Struct("<I")
MAX_BLOCK_SIZE = 256 << 20
NO_PARENT = -1
#: After 142 years. In nanoseconds it still fits 64 bits.
END_OF_TIME = 1 << 52
#: The columns of a block that may be left out.
OPTIONAL_COLUMNS = ("labels", "job", "cause", "resource", "step")

Int64 = Annotated[int, msgspec.Meta(le=(1 << 63) - 1)]
Finite = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]


def is_recording(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def encode_text(text: str) -> bytes:
    """Paths that are not UTF-8 reach Python as lone surrogates, which MessagePack's strings cannot hold."""
    return text.encode(errors="surrogatepass")


def decode_text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


class Facts(msgspec.Struct):
    title: bytes
    started: float
    capture: str
    #: Those beyond wall and CPU time that were looked for.
    metrics: list[str] = []


class DigestFacts(msgspec.Struct):
    id: Annotated[int, msgspec.Meta(ge=0, le=(1 << 63) - 1)]
    measures: list[tuple[int, Unit, float | None]]
    process_keys: list[int]
    dropped: int
    cost: Finite | None
    kernel_gap: Finite | None
    thinning: int = 1


class Block(msgspec.Struct, omit_defaults=True):
    """Everything that is new since the block before. Ids count on from block to block."""

    until: Annotated[int, msgspec.Meta(le=END_OF_TIME)] = 0
    facts: Facts | None = None
    finished: bool = False
    notes: list[str] = []
    pythons: list[tuple[int, str]] = []
    strings: list[bytes] = []
    frames: list[tuple[int, int, int, Int64, Int64, Int64, Int64, Int64]] = []
    stack_parent: list[int] = []
    stack_frame: list[int] = []
    threads: list[tuple[Int64, Int64, int]] = []
    names: list[tuple[int, int]] = []
    clocks: list[tuple[int, int, int, int]] = []
    endings: list[tuple[int, int, int]] = []
    files: list[tuple[int, int]] = []
    texts: list[tuple[int, int]] = []
    label_sets: list[list[tuple[int, int]]] = []
    jobs: list[tuple[int, int, int, int]] = []
    coroutines: list[int] = []
    holders: list[tuple[int, int, int]] = []
    resident: list[tuple[int, int, int]] = []
    events: list[tuple[int, int, int, int, int, int, int, int, float]] = []
    metrics: list[tuple[int, Unit, float]] = []
    figures: list[tuple[int, int, int, int, int, int, float, float]] = []
    allocations: list[tuple[int, int, int, int, int, int, int]] = []
    changes: list[tuple[int, int, int, int]] = []
    scans: list[tuple[int, int]] = []
    growth: list[tuple[int, int, int]] = []
    tables: list[SampledTable] = []
    traces: list[Trace] = []
    begins: int | None = None
    ends: int | None = None
    # A file that has these has sums instead of samples.
    digest: DigestFacts | None = None
    keys: bytes = b""
    sums: bytes = b""
    # One entry in each for every sample.
    thread: list[int] = []
    start: list[int] = []
    span: list[int] = []
    state: list[int] = []
    late: list[int] = []
    paused: list[int] = []
    overtaken: list[int] = []
    stack: list[int] = []
    # Likewise, or empty if all are 0.
    labels: list[int] = []
    job: list[int] = []
    cause: list[int] = []
    resource: list[int] = []
    step: list[int] = []
