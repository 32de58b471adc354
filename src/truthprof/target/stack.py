"""The one reader of Python stacks. The caller sees to it that the thread stands still meanwhile."""

import contextlib
from collections.abc import Callable, Iterator
from struct import calcsize
from typing import NamedTuple

from truthprof.model.vocabulary import Cause
from truthprof.probe.mailbox import ADDRESS as MAILBOX
from truthprof.target.code import UNREAD_SITE, Code, CodeCache, Site
from truthprof.target.glance import Glance
from truthprof.target.interpreters import GIL, Interpreter, Interpreters
from truthprof.target.labels import Labels
from truthprof.target.layout import record_at
from truthprof.target.memory import SPAN, WORD, Unreadable
from truthprof.target.mirror import Mirror
from truthprof.target.threadstates import ThreadState
from truthprof.target.trunk import RawFrame, Trunk

MAX_DEPTH = 200_000
_TRUNK_REVIEW_EVERY, _SHORTEST_TRUNK = 24, 12
#: For how many reads only the top frame must have moved, before a glance is worth preparing.
_LEAST_PATIENCE, _MOST_PATIENCE = 3, 200
_LAP = range(64)
# Owners of a frame. From 3 up it is a shim that the interpreter puts under each call from C.
_THREAD, _GENERATOR, _SHIM = 0, 1, 3
_ATTACHED, _SUSPENDED = 1, 2
_NO_MEMBERS = (0,) * 8
_NONE, _NATIVE, _GC = Cause.NONE, Cause.NATIVE, Cause.GC

#: How many of the sites that were last taken still stand, those that follow them, the labels, the cause, and a number
#: that changes with each callback of an event loop.
Change = tuple[int, list[Site | None], str, Cause, int]


class Activation(NamedTuple):
    """A frame in the target's memory."""

    address: int
    code: Code
    instruction: int

    @property
    def function(self) -> str:
        return self.code.function

    @property
    def file(self) -> str:
        return self.code.file


class StackReader:
    """Holds one thread's latest stack, and does work only for the part that differs from the one before."""

    def __init__(self, codes: CodeCache, labels: Labels, interpreters: Interpreters) -> None:
        layout = codes.objects.layout
        #: One for each interpreter that the thread has entered, the innermost first.
        self.states: list[ThreadState] = []
        #: A state in `states` that has been freed, or has passed to another thread.
        self.stale: ThreadState | None = None
        #: Whether a thread has been started since this one's state was made.
        self.has_younger = False
        #: The stack, root first. None stands for a frame that a traceback would not show.
        self.sites: list[Site | None] = []
        self.labels = ""
        #: The one that it is in, and what it does there if it runs.
        self.interpreter: Interpreter | None = None
        self.cause = _NONE
        self._interpreters = interpreters
        #: The members of the state that its top frame is from, as `_state` reads them; and that state's address.
        self._members: tuple[int, ...] = _NO_MEMBERS
        self._address = 0
        self._labels = labels
        self._frames: list[RawFrame] = []
        self._top = 0
        self._kept = 0
        self._settled_depth = 0
        self._recheck_at = self._settled_before = 0
        self._trunk: Trunk | None = None
        self._trunk_in_copy = slice(0)
        self._reads = 0
        #: How many frames at the root have stayed the same since the trunk was last reviewed.
        self._steady_depth = 0
        #: While only the top frame moves, this stands in for a walk. It checks all the bytes that a walk would use.
        self._glance: Glance | None = None
        self._glanced_states = self.states
        self._unmoved_for, self._patience = 0, _LEAST_PATIENCE
        self._codes = codes
        self._mirror = Mirror(codes.objects.memory)
        self._cframe_frame = layout.cframe_frame
        self._root_owners = (_THREAD,) if layout.minor == 11 else (_SHIM, _SHIM + 1)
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

    def read(self, now: int) -> bool:
        """Update `sites`. False if the stack was not whole; an [unread] frame then marks the gap."""
        if self._glance and self.glance(now):
            return True
        frames: list[RawFrame] = []
        copy, trunk = self._mirror.refresh(), self._trunk
        if trunk and not (len(self.states) == 1 and copy[self._trunk_in_copy].tobytes() == trunk.expected):
            self._adopt_trunk(trunk := None)
        on_trunk = False
        self._members = _NO_MEMBERS
        try:
            for state in self.states:
                on_trunk = self._walk(state, frames, trunk.top if trunk else -1)
        except Unreadable:
            self._salvage(frames[::-1], rooted=False)
            return False
        frames.reverse()
        same = 0
        if trunk and on_trunk:
            frames, same = trunk.frames + frames, len(trunk.frames)
            if len(self._frames) < same or self._frames[same - 1] is not frames[same - 1]:
                same = 0
        else:
            trunk = None
        self._reads += 1
        if not self._reads % _TRUNK_REVIEW_EVERY:
            self._review_trunk(frames, trunk)
        _, interp, attachment, _, _, _, context, _ = self._members
        interpreter = self.interpreter
        glance = self._prepare_glance(copy, frames, trunk) if self._unmoved_for > self._patience else None
        if interpreter and interpreter.address == interp and attachment == _ATTACHED and copy and not copy[0]:
            self.cause = _NONE  # The usual case, spared a call.
        else:
            try:
                self.cause = self._find_cause(copy, frames)
            except Unreadable:
                self.cause = _NONE
        own = self.interpreter.label if self.interpreter else ""
        self.labels = own + self._labels.of_context(context) if context and self._mirror.may_be_mapped(MAILBOX) else own
        if self._name(frames, same, now):
            self._glance, self._glanced_states = glance if self._unmoved_for else None, self.states
            return True
        self._salvage(frames, rooted=True)
        return UNREAD_SITE not in self.sites

    def read_if_routine(self, now: int) -> bool:
        """Like `read`, but also False if it shows that the process has changed: in its threads, or by having labels."""
        younger = self.has_younger
        return self.read(now) and self.has_younger == younger and not (self.stale or self._labels.variable)

    def glance(self, now: int) -> bool:
        """Like `read`, but far quicker, and False unless only the top frame has moved."""
        if not self._glance:
            return False
        if glancing := self.glancing():
            take, sites = glancing
            if (instruction := take()) in sites and (now < self._recheck_at or self._recheck(now)):
                self.move_to(instruction)
                return True
        paid_off = self._unmoved_for > 2 * self._patience
        self._patience = _LEAST_PATIENCE if paid_off else min(2 * self._patience, _MOST_PATIENCE)
        self._glance, self._unmoved_for = None, 0
        return False

    def glancing(self) -> tuple[Callable[[], int], Code] | None:
        """What gives the top frame's instruction, or 0 if more has changed; and the instructions that have a name."""
        if self._glance and self.states is self._glanced_states and self._frames[-1][0] in self._codes:
            return self._glance.take, self._codes[self._frames[-1][0]]
        return None

    def move_to(self, instruction: int) -> None:
        """One that `glancing` gave."""
        reference, previous, before, owner = self._frames[-1]
        self._unmoved_for += 1
        if instruction != before:
            self.sites[-1], self._frames[-1] = (
                self._codes[reference][instruction],
                (reference, previous, instruction, owner),
            )
            self._kept = min(self._kept, len(self.sites) - 1)

    def give_up(self) -> None:
        """Record that the thread could not be read at all."""
        self._salvage([], rooted=False)

    def take_change(self) -> Change:
        kept, self._kept = self._kept, len(self.sites)
        return kept, self.sites[kept:], self.labels, self.cause, self._members[7]

    def retake_all(self) -> None:
        """Make the next change give the whole stack."""
        self._kept = 0

    def activations(self) -> Iterator[Activation]:
        """The frames that a traceback would show, leaf first. They hold while the thread stands still."""
        address = self._top
        for (code, previous, instruction, _), site in zip(reversed(self._frames), reversed(self.sites), strict=False):
            if site:
                yield Activation(address, self._codes[code], instruction)
            address = previous

    def entries(self) -> list[tuple[int, int]]:
        """For each entry into the interpreter from C, root first: its depth, and an address in its C frame."""
        addresses = [frame[1] for frame in self._frames[1:]] + [self._top]
        if self._root_owners != (_THREAD,):
            return [(depth, addresses[depth]) for depth, frame in enumerate(self._frames) if frame[3] >= _SHIM]
        # 3.11 has no shims. Its list of records on the C stack gives the top frame of each entry.
        objects, found = self._codes.objects, list[tuple[int, int]]()
        depths = {address: depth for depth, address in enumerate(addresses)}
        with contextlib.suppress(Unreadable):
            record = self._members[3]
            while record and len(found) < len(depths):
                _, top, outer = objects.words(record, 3)
                if top not in depths:
                    break
                found.append((depths.get(objects.word(outer + 8), -1) + 1, record))
                record = outer
        return found[::-1]

    @property
    def ident(self) -> int:
        """As `threading.get_ident` gives it."""
        return self._members[4]

    @property
    def held_gil(self) -> int:
        """The GIL's address, or 0. In a free-threaded build, only a collection keeps other threads out."""
        holds = self.cause is _GC if self._codes.objects.layout.free_threaded else self.cause is not _NATIVE
        return self.interpreter.gil.start if self.interpreter and holds and self._members[1] else 0

    @property
    def world_stopped(self) -> bool:
        return bool(self._codes.objects.layout.free_threaded) and self._members[2] == _SUSPENDED

    def _find_cause(self, copy: memoryview, frames: list[RawFrame]) -> Cause:
        _, interp, attachment, *_ = self._members
        if not interp:
            return _NONE
        if (interpreter := self.interpreter) is None or interpreter.address != interp:
            interpreter = self.interpreter = self._interpreters[interp]
            self._adopt_trunk(self._trunk)
            copy = self._codes.objects.memory.gather(interpreter.spans, interpreter.size)
        if len(copy) < interpreter.size:
            return _NONE
        if GIL.unpack_from(copy, 1) != (self._address, True) if interpreter.size > 1 else attachment != _ATTACHED:
            return _NATIVE
        return _GC if copy[0] and interpreter.is_collector(self, frames, self._top) else _NONE

    def _walk(self, state: ThreadState, frames: list[RawFrame], trunk_top: int) -> bool:
        """Append the state's frames, leaf first. True if it stopped short of the root, on reaching the trunk."""
        window = self._mirror.window
        address, interp, tid = state
        try:
            data, base, _, _ = window(address, self._state.size)
        except Unreadable:
            self.stale = state
            return False
        members = self._state.unpack_from(data, address - base)
        self.has_younger, its_interp, _, address, _, its_tid, _, _ = members
        if its_interp != interp or its_tid != tid:
            self.stale = state
            return False
        if self._cframe_frame is not None:
            address += self._cframe_frame
            data, base, _, _ = window(address, WORD.size)
            (address,) = WORD.unpack_from(data, address - base)
        if not address:
            return False
        if address == trunk_top:  # A walk is never empty.
            trunk_top = -1
        if not frames:
            self._top, self._members, self._address = address, members, state[0]
        unpack, size, append = self._frame.unpack_from, self._frame.size, frames.append
        lap_starts = set()  # A cycle must bring one of these round again.
        while address != trunk_top:
            if address in lap_starts or len(frames) >= MAX_DEPTH:
                raise Unreadable
            lap_starts.add(address)
            data, base, low, high = window(address, size)
            if low <= trunk_top <= high:  # Then one comparison for each frame finds all the ends of a lap.
                low, high = (trunk_top + 1, high) if trunk_top < address else (low, trunk_top - 1)
            for _ in _LAP:
                append(frame := unpack(data, address - base))
                if not low <= (address := frame[1]) <= high:
                    break
            if not address:
                if frame[3] in self._root_owners:
                    return False
                raise Unreadable  # Caught while a frame was being linked or unlinked.
        return True

    def _prepare_glance(self, copy: memoryview, frames: list[RawFrame], trunk: Trunk | None) -> Glance | None:
        """From the copy that the frames were read from, so that equal bytes mean equal frames."""
        interpreter, layout, context = self.interpreter, self._codes.objects.layout, self._members[6]
        if not interpreter or interpreter.address != self._members[1] or len(self.states) != 1:
            return None
        if len(copy) < interpreter.size or copy[0] or (context and self._labels.variable):
            return None  # A collection and labels take further reads.
        pieces, at = [], 0
        for address, size in SPAN.iter_unpack(interpreter.spans):
            pieces.append((address, bytes(copy[at : (at := at + size)])))
        state = bytes(self._mirror.piece(self._address, self._state.size))
        pieces += [
            (self._address + at, data) for at, kind in self._members_at if (data := state[at:][: calcsize(kind)])
        ]
        stretches = [] if self._cframe_frame is None else [(self._members[3] + self._cframe_frame, WORD.size)]
        callers = frames[len(trunk.frames) + 1 if trunk else 1 :]
        stretches += [(address, layout.frame_instruction + WORD.size) for _, address, _, _ in callers]
        stretches.append((self._top, layout.frame_instruction))
        pieces += trunk.pieces if trunk else []
        pieces += [(address, bytes(self._mirror.piece(address, size))) for address, size in stretches]
        return Glance(
            self._codes.objects.memory, pieces, self._top + layout.frame_instruction, MAILBOX if context else None
        )

    def _recheck(self, now: int) -> bool:
        codes, references = self._codes, {frame[0] for frame in self._frames if frame[3] < _SHIM}
        if codes.volatile or not (codes.keys() >= references and codes.unchanged(references)):
            return False
        self._recheck_at, self._settled_before = codes.terms_of_trust(now)
        return True

    def _review_trunk(self, frames: list[RawFrame], base: Trunk | None) -> None:
        depth = min(self._steady_depth, len(frames) - 1)
        if depth >= (len(base.frames) if base else 0) + _SHORTEST_TRUNK and len(self.states) == 1:
            self._adopt_trunk(Trunk(self._mirror, frames, depth, self._frame.size, base))
        self._steady_depth = MAX_DEPTH

    def _adopt_trunk(self, trunk: Trunk | None) -> None:
        """From the next on, each copy starts with what the interpreter says, and then the trunk."""
        spans, size = (self.interpreter.spans, self.interpreter.size) if self.interpreter else (b"", 0)
        self._trunk, self._trunk_in_copy = trunk, slice(size, size + len(trunk.expected if trunk else b""))
        self._mirror.start_with(spans + (trunk.spans if trunk else b""), self._trunk_in_copy.stop)

    def _name(self, frames: list[RawFrame], same: int, now: int) -> bool:
        """Bring `sites` up to date with the frames, whose first `same` are known to equal the last ones."""
        old, codes = self._frames, self._codes
        shared = len(old) if len(old) < len(frames) else len(frames)
        while same < shared and frames[same] == old[same]:
            same += 1
        if same < self._steady_depth:
            self._steady_depth = same
        # A frame keeps its code alive. So where the same calls lead to the same long-lived code as in the
        # last sample, only an occasional check is needed, against a swap between the two samples.
        lasting = same + (same < shared and frames[same][0] == old[same][0])
        trusted = lasting if lasting < self._settled_depth else self._settled_depth
        try:
            for code, _, _, owner in frames[trusted:lasting]:
                if owner < _SHIM and codes[code].found_at > self._settled_before:
                    break
                trusted += 1
            check_from = trusted
            if now >= self._recheck_at or codes.volatile:
                check_from = 0
                self._recheck_at, self._settled_before = codes.terms_of_trust(now)
            doubtful = {frame[0] for frame in frames[check_from:] if frame[3] < _SHIM}
            if doubtful and not codes.unchanged(doubtful) and (replaced := codes.drop_replaced(doubtful)):
                first = next(depth for depth, frame in enumerate(frames) if frame[0] in replaced)
                codes.volatile |= first < trusted
                same, trusted = min(same, first), min(trusted, first)
            # Another thread may have found a replacement first, so name afresh whatever is not trusted.
            start = same if same < check_from else check_from
            fresh = [codes[code][at] if owner < _SHIM else None for code, _, at, owner in frames[start:]]
        except Unreadable:
            return False
        if start < same and fresh[: same - start] != self.sites[start:same]:
            same = start
        self.sites[start:] = fresh
        self._frames, self._settled_depth = frames, trusted
        unmoved = len(old) == len(frames) == trusted and not codes.volatile
        self._unmoved_for = self._unmoved_for + 1 if unmoved and frames else 0
        if same < self._kept:
            self._kept = same
        return True

    def _salvage(self, frames: list[RawFrame], rooted: bool) -> None:
        codes = self._codes
        codes.drop_replaced({frame[0] for frame in frames})
        sites: list[Site | None] = [] if rooted else [UNREAD_SITE]
        for code, _, at, owner in dict.fromkeys(frames):  # Without the repeats of a cycle.
            try:
                sites.append(codes[code][at] if owner < _SHIM else None)
            except Unreadable:
                codes.forget(code)  # It may have been misread in a member that no check covers.
                if sites[-1:] != [UNREAD_SITE]:
                    sites.append(UNREAD_SITE)
        if not rooted:
            self.cause, self._members = _NONE, _NO_MEMBERS
        self.sites, self._frames, self._kept, self._settled_depth = sites, [], 0, 0
        self._glance, self._unmoved_for = None, 0
