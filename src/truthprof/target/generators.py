"""Reads the frames of suspended generators and coroutines, and what they await."""

from collections.abc import Iterator

from truthprof.target.code import TAG_BITS, CodeCache
from truthprof.target.layout import record_at
from truthprof.target.memory import Unreadable
from truthprof.target.stack import Activation

KINDS = ("coroutine", "generator", "async_generator")
#: These hold a generator as their first member.
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")
_LONGEST_CHAIN = 1000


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
        return self._read(generator)[0]

    def chain(self, generator: int) -> Iterator[Activation]:
        """It, and what it awaits in turn. Nothing if it is running; Unreadable if it starts to meanwhile."""
        for depth in range(_LONGEST_CHAIN):
            frame, top = self._read(generator)
            if frame is None:
                if depth:
                    raise Unreadable
                return
            yield frame
            if not (generator := self._awaited(frame, top)):
                return

    def _read(self, generator: int) -> tuple[Activation | None, int]:
        """Also gives the address just above the top of its value stack."""
        state, reference, instruction, top = self._objects.members(self._record, generator)
        if state >= self._executing:
            return None, 0
        self._codes.drop_replaced([reference])
        address = generator + self._layout.generator_frame
        frame = Activation(address, self._codes[reference], instruction)
        return frame, top if self._layout.minor >= 14 else address + self._layout.frame_locals + 8 * top

    def _awaited(self, frame: Activation, top: int) -> int:
        objects = self._objects
        depth = (top - frame.address - self._layout.frame_locals) // 8 - frame.code.locals_count
        # From 3.15 on, an index or a null lies on top of it.
        for reference in reversed(objects.words(top - 16, 2)[2 - min(max(depth, 0), 2) :]):
            if (address := reference & ~TAG_BITS) and reference & TAG_BITS != TAG_BITS:
                kind = objects.kind(address)
                return (
                    objects.word(address + self._layout.object_size) if kind in _WRAPPERS else address * (kind in KINDS)
                )
        return 0
