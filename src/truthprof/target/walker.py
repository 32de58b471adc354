"""Follows a thread state to its frames, and each frame to its caller, in a copy of the target's memory."""

import contextlib
from collections.abc import Iterator
from struct import calcsize

from truthprof.target.layout import record_at
from truthprof.target.memory import WORD, Unreadable
from truthprof.target.mirror import Mirror
from truthprof.target.objects import Objects
from truthprof.target.threadstates import ThreadState

#: Reference to the code, address of the caller's frame, address of the instruction, owner.
RawFrame = tuple[int, int, int, int]
#: Of a thread state: the next younger state, its interpreter, whether it is attached, its frame, its ident, its tid,
#: its context, and the context's version.
Members = tuple[int, ...]
NO_MEMBERS: Members = (0,) * 8

# Owners of a frame. From 3 up it is a shim that the interpreter puts under each call from C.
_THREAD, SHIM = 0, 3
_MAX_DEPTH = 200_000
_LAP = range(64)


class Walker:
    def __init__(self, objects: Objects, mirror: Mirror) -> None:
        self._objects, self._mirror, layout = objects, mirror, objects.layout
        self._cframe_frame = layout.cframe_frame
        self._root_owners = (_THREAD,) if layout.minor == 11 else (SHIM, SHIM + 1)
        self._members_at = (
            (0, "Q"),
            (layout.state_interp, "Q"),
            (layout.state_attached or layout.state_interp + 8, "I" if layout.state_attached else "0s"),
            (layout.state_frame, "Q"),
            (layout.state_ident, "Q"),
            (layout.state_tid, "Q"),
            (layout.state_context, "QQ"),
        )
        self._state = record_at(*self._members_at)
        self._frame = record_at(
            (layout.frame_code, "Q"),
            (layout.frame_previous, "Q"),
            (layout.frame_instruction, "Q"),
            (layout.frame_owner, "B"),
        )
        self.frame_size = self._frame.size

    def start(self, state: ThreadState) -> tuple[Members, int] | None:
        """Its members, and the address of any top frame. None if it has been freed, or has passed to another thread."""
        window = self._mirror.window
        address, interp, tid = state
        try:
            data, base, _, _ = window(address, self._state.size)
        except Unreadable:
            return None
        members = self._state.unpack_from(data, address - base)
        if members[1] != interp or members[5] != tid:
            return None
        if self._cframe_frame is None:
            return members, members[3]
        address = members[3] + self._cframe_frame
        data, base, _, _ = window(address, WORD.size)
        return members, WORD.unpack_from(data, address - base)[0]

    def walk(self, address: int, frames: list[RawFrame], until: int) -> bool:
        """Append the frames from this one on, leaf first. True if it came to the one at `until`, short of the root."""
        if address == until:  # A walk is never empty.
            until = -1
        window, unpack, size, append = self._mirror.window, self._frame.unpack_from, self.frame_size, frames.append
        lap_starts = set()  # A cycle must bring one of these round again.
        while address != until:
            if address in lap_starts or len(frames) >= _MAX_DEPTH:
                raise Unreadable
            lap_starts.add(address)
            data, base, low, high = window(address, size)
            if low <= until <= high:  # Then one comparison for each frame finds all the ends of a lap.
                low, high = (until + 1, high) if until < address else (low, until - 1)
            for _ in _LAP:
                append(frame := unpack(data, address - base))
                if not low <= (address := frame[1]) <= high:
                    break
            if not address:
                if frame[3] in self._root_owners:
                    return False
                raise Unreadable  # Caught while a frame was being linked or unlinked.
        return True

    def bytes_used(self, state: int, members: Members, top: int, frames: list[RawFrame]) -> Iterator[tuple[int, bytes]]:
        """By address, all that was read to find the callers of these frames, but for the top frame's instruction."""
        instruction = self._objects.layout.frame_instruction
        stretches = [(state + at, calcsize(kind)) for at, kind in self._members_at if calcsize(kind)]
        stretches += [] if self._cframe_frame is None else [(members[3] + self._cframe_frame, WORD.size)]
        stretches += [(caller, instruction + WORD.size) for _, caller, _, _ in frames]
        for address, size in [*stretches, (top, instruction)]:
            yield address, bytes(self._mirror.piece(address, size))

    def entries(self, members: Members, top: int, frames: list[RawFrame]) -> list[tuple[int, int]]:
        """For each entry into the interpreter from C, root first: its depth, and an address in its C frame."""
        addresses = [frame[1] for frame in frames[1:]] + [top]
        if self._root_owners != (_THREAD,):
            return [(depth, addresses[depth]) for depth, frame in enumerate(frames) if frame[3] >= SHIM]
        # 3.11 has no shims. Its list of records on the C stack gives the top frame of each entry.
        objects, found = self._objects, list[tuple[int, int]]()
        depths = {address: depth for depth, address in enumerate(addresses)}
        with contextlib.suppress(Unreadable):
            record = members[3]
            while record and len(found) < len(depths):
                _, its_top, outer = objects.words(record, 3)
                if its_top not in depths:
                    break
                found.append((depths.get(objects.word(outer + 8), -1) + 1, record))
                record = outer
        return found[::-1]
