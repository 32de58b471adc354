"""Spares a walk over the root end of a deep stack, which mostly stays as it is."""

from truthprof.target.memory import SPAN
from truthprof.target.mirror import PAGE_BITS, Mirror
from truthprof.target.walker import RawFrame


class Trunk:
    """Frames from the root up, and the bytes that they were read from. Equal bytes give equal frames."""

    def __init__(
        self, mirror: Mirror, stack: list[RawFrame], depth: int, frame_size: int, base: "Trunk | None"
    ) -> None:
        """`stack` is root first and deeper than `depth`. `mirror` still holds what there is of it above `base`."""
        self.frames = stack[:depth]
        self.top = stack[depth][1]
        by_page: dict[int, list[int]] = {}
        for _, address, _, _ in stack[len(base.frames) + 1 if base else 1 : depth + 1]:
            by_page.setdefault(address >> PAGE_BITS, []).append(address)
        #: Each with its address.
        self.pieces: list[tuple[int, bytes]] = [*base.pieces] if base else []
        for page in by_page.values():
            self.pieces.append((min(page), bytes(mirror.piece(min(page), max(page) + frame_size - min(page)))))
        self.spans = b"".join([SPAN.pack(address, len(data)) for address, data in self.pieces])
        self.expected = b"".join([data for _, data in self.pieces])
