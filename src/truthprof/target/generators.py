"""Reads the frames of suspended generators and coroutines, and what they await."""

from typing import NamedTuple

from truthprof.target.code import TAG_BITS, CodeCache
from truthprof.target.layout import record_at
from truthprof.target.memory import SPAN, Unreadable
from truthprof.target.stack import Activation

KINDS = ("coroutine", "generator", "async_generator")
#: These hold a generator as their first member.
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")
_LONGEST_CHAIN = 1000


class Chain(NamedTuple):
    frames: list[Activation]
    #: The memory that they were read from, and what it held. Empty if they were not read to the end.
    spans: bytes
    expected: bytes


class Generators:
    def __init__(self, codes: CodeCache) -> None:
        self._codes, self._objects = codes, codes.objects
        layout = self._layout = codes.objects.layout
        self._executing = 4 if layout.minor >= 15 else 0  # The states before it are created and suspended.
        self._record = record_at(
            (layout.generator_state, "b"),
            (layout.generator_frame + layout.frame_code, "Q"),
            (layout.generator_frame + layout.frame_instruction, "Q"),
            (layout.generator_frame + layout.frame_stack_top, "Q" if layout.minor >= 14 else "i"),
        )

    def frame_of(self, generator: int) -> Activation | None:
        """None while it runs, and once it has finished."""
        return self._decode(generator, self._objects.memory.read(generator, self._record.size))[0]

    def chain(self, generator: int) -> Chain:
        """It, and what it awaits in turn. No frames if it is running. It may be torn, unless it then `stands`."""
        memory, skipped = self._objects.memory, self._layout.generator_state
        frames, pieces = list[Activation](), list[tuple[int, bytes]]()
        try:
            while generator and len(frames) < _LONGEST_CHAIN:
                record = memory.read(generator, self._record.size)
                frame, top = self._decode(generator, record)
                if frame is None:
                    raise Unreadable
                frames.append(frame)
                pieces += [(generator + skipped, record[skipped:]), (top - 16, uppermost := memory.read(top - 16, 16))]
                generator = self._awaited(frame, top, uppermost)
        except Unreadable:
            pieces.clear()
        spans = b"".join([SPAN.pack(address, len(data)) for address, data in pieces])
        return Chain(frames, spans, b"".join([data for _, data in pieces]))

    def stands(self, chain: Chain) -> bool:
        """Whether all of it is there at once. Addresses are soon used again, so no check of one frame could tell."""
        expected = chain.expected * 2  # Twice, since even one copy takes long enough for a task to move on.
        return bool(expected) and self._objects.memory.gather(chain.spans * 2, len(expected)).tobytes() == expected

    def _decode(self, generator: int, record: bytes) -> tuple[Activation | None, int]:
        """Also gives the address just above the top of its value stack."""
        state, reference, instruction, top = self._record.unpack(record)
        if state >= self._executing:
            return None, 0
        self._codes.drop_replaced([reference])
        address = generator + self._layout.generator_frame
        frame = Activation(address, self._codes[reference], instruction)
        return frame, top if self._layout.minor >= 14 else address + self._layout.frame_locals + 8 * top

    def _awaited(self, frame: Activation, top: int, uppermost: bytes) -> int:
        objects = self._objects
        depth = (top - frame.address - self._layout.frame_locals) // 8 - frame.code.locals_count
        # From 3.15 on, an index or a null lies on top of it.
        for reference in memoryview(uppermost).cast("Q")[::-1][: max(depth, 0)]:
            if (address := reference & ~TAG_BITS) and reference & TAG_BITS != TAG_BITS:
                kind = objects.kind(address)
                return (
                    objects.word(address + self._layout.object_size) if kind in _WRAPPERS else address * (kind in KINDS)
                )
        return 0
