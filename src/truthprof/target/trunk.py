"""Spares a walk over the root end of a deep stack, which mostly stays as it is."""

from truthprof.target.memory import Unreadable
from truthprof.target.mirror import PAGE_BITS, Mirror

#: Reference to the code, address of the caller's frame, address of the instruction, owner.
RawFrame = tuple[int, int, int, int]


class Trunk:
    """Frames from the root up, and the bytes that they were read from. Equal bytes give equal frames."""

    def __init__(self, mirror: Mirror, stack: list[RawFrame], depth: int, frame_size: int) -> None:
        """`stack` is root first and deeper than `depth`, and `mirror` still holds it."""
        self.frames = stack[:depth]
        self.top = stack[depth][1]
        self._mirror = mirror
        by_page: dict[int, list[int]] = {}
        for _, address, _, _ in stack[1 : depth + 1]:
            by_page.setdefault(address >> PAGE_BITS, []).append(address)
        #: Address and size.
        self.stretches = [(min(page), max(page) + frame_size - min(page)) for page in by_page.values()]
        self._bytes = self._read()

    def stands(self) -> bool:
        try:
            return self._read() == self._bytes
        except Unreadable:
            return False

    def _read(self) -> bytes:
        return b"".join([self._mirror.piece(address, size) for address, size in self.stretches])
