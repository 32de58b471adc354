"""The one reader of Python stacks. The caller sees to it that the thread stands still meanwhile."""

import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from truthprof.model.vocabulary import Cause
from truthprof.probe.mailbox import ADDRESS as MAILBOX
from truthprof.target.code import UNREAD_SITE, Code, CodeCache, Site
from truthprof.target.glance import Glance
from truthprof.target.interpreters import GIL, Interpreter, Interpreters
from truthprof.target.labels import Labels
from truthprof.target.memory import SPAN, Unreadable
from truthprof.target.mirror import Mirror
from truthprof.target.named_stack import NamedStack
from truthprof.target.threadstates import ThreadState
from truthprof.target.trunk import Trunk
from truthprof.target.walker import NO_MEMBERS, RawFrame, Walker

_TRUNK_REVIEW_EVERY, _SHORTEST_TRUNK = 24, 12
#: For how many reads only the top frame must have moved, before a glance is worth preparing.
_LEAST_PATIENCE, _MOST_PATIENCE = 3, 200
_ATTACHED, _SUSPENDED = 1, 2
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
    """Reads one thread by the cheapest way that will do: a glance, a walk down to the trunk, or a whole walk."""

    def __init__(self, codes: CodeCache, labels: Labels, interpreters: Interpreters) -> None:
        self._mirror = Mirror(codes.objects.memory)
        self._walker, self._named = Walker(codes.objects, self._mirror), NamedStack(codes)
        self._codes, self._labels, self._interpreters = codes, labels, interpreters
        #: One for each interpreter that the thread has entered, the innermost first.
        self.states: list[ThreadState] = []
        #: A state in `states` that has been freed, or has passed to another thread.
        self.stale: ThreadState | None = None
        #: Whether a thread has been started since this one's state was made.
        self.has_younger = False
        #: The stack, root first. None stands for a frame that a traceback would not show.
        self.sites = self._named.sites
        self.labels = ""
        #: The one that it is in, and what it does there if it runs.
        self.interpreter: Interpreter | None = None
        self.cause = _NONE
        #: Takes an instruction that `glancing` gave.
        self.move_to = self._named.move_to
        #: The state that the top frame is from: its members and its address. And that frame's address.
        self._members, self._address, self._top = NO_MEMBERS, 0, 0
        self._trunk: Trunk | None = None
        self._trunk_in_copy = slice(0)
        self._reads = 0
        #: While only the top frame moves, this stands in for a walk. It checks all the bytes that a walk would use.
        self._glance: Glance | None = None
        self._glanced_states = self.states
        self._patience = _LEAST_PATIENCE

    def read(self, now: int) -> bool:
        """Update `sites`. False if the stack was not whole; an [unread] frame then marks the gap."""
        if self._glance and self.glance(now):
            return True
        frames: list[RawFrame] = []
        copy, trunk = self._mirror.refresh(), self._trunk
        if trunk and not (len(self.states) == 1 and copy[self._trunk_in_copy].tobytes() == trunk.expected):
            self._adopt_trunk(trunk := None)
        on_trunk = False
        self._members, walker, named = NO_MEMBERS, self._walker, self._named
        try:
            for state in self.states:
                if not (start := walker.start(state)):
                    self.stale = state
                    continue
                members, top = start
                self.has_younger = bool(members[0])
                if top:
                    if not frames:
                        self._members, self._address, self._top = members, state[0], top
                    on_trunk = walker.walk(top, frames, trunk.top if trunk else -1)
        except Unreadable:
            self._salvage(frames[::-1], rooted=False)
            return False
        frames.reverse()
        same = 0
        if trunk and on_trunk:
            frames, same = trunk.frames + frames, len(trunk.frames)
            if len(named.frames) < same or named.frames[same - 1] is not frames[same - 1]:
                same = 0
        else:
            trunk = None
        self._reads += 1
        if not self._reads % _TRUNK_REVIEW_EVERY:
            self._review_trunk(frames, trunk)
        _, interp, attachment, _, _, _, context, _ = self._members
        interpreter = self.interpreter
        glance = self._prepare_glance(copy, frames, trunk) if named.unmoved_for > self._patience else None
        if interpreter and interpreter.address == interp and attachment == _ATTACHED and copy and not copy[0]:
            self.cause = _NONE  # The usual case, spared a call.
        else:
            try:
                self.cause = self._find_cause(copy, frames)
            except Unreadable:
                self.cause = _NONE
        own = self.interpreter.label if self.interpreter else ""
        self.labels = own + self._labels.of_context(context) if context and self._mirror.may_be_mapped(MAILBOX) else own
        if named.update(frames, same, now):
            self._glance, self._glanced_states = glance if named.unmoved_for else None, self.states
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
        named = self._named
        if glancing := self.glancing():
            take, sites = glancing
            if (instruction := take()) in sites and (now < named.recheck_at or named.recheck(now)):
                named.move_to(instruction)
                return True
        paid_off = named.unmoved_for > 2 * self._patience
        self._patience = _LEAST_PATIENCE if paid_off else min(2 * self._patience, _MOST_PATIENCE)
        self._glance, named.unmoved_for = None, 0
        return False

    def glancing(self) -> tuple[Callable[[], int], Code] | None:
        """What gives the top frame's instruction, or 0 if more has changed; and the instructions that have a name."""
        if self._glance and self.states is self._glanced_states and (top := self._named.frames[-1][0]) in self._codes:
            return self._glance.take, self._codes[top]
        return None

    def give_up(self) -> None:
        """Record that the thread could not be read at all."""
        self._salvage([], rooted=False)

    def take_change(self) -> Change:
        kept, self._named.kept = self._named.kept, len(self.sites)
        return kept, self.sites[kept:], self.labels, self.cause, self._members[7]

    def retake_all(self) -> None:
        """Make the next change give the whole stack."""
        self._named.kept = 0

    def activations(self) -> Iterator[Activation]:
        """The frames that a traceback would show, leaf first. They hold while the thread stands still."""
        address, frames = self._top, self._named.frames
        for (code, previous, instruction, _), site in zip(reversed(frames), reversed(self.sites), strict=False):
            if site:
                yield Activation(address, self._codes[code], instruction)
            address = previous

    def entries(self) -> list[tuple[int, int]]:
        """For each entry into the interpreter from C, root first: its depth, and an address in its C frame."""
        return self._walker.entries(self._members, self._top, self._named.frames)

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
        above_trunk = frames[len(trunk.frames) + 1 if trunk else 1 :]
        pieces += self._walker.bytes_used(self._address, self._members, self._top, above_trunk)
        pieces += trunk.pieces if trunk else []
        return Glance(
            self._codes.objects.memory, pieces, self._top + layout.frame_instruction, MAILBOX if context else None
        )

    def _review_trunk(self, frames: list[RawFrame], base: Trunk | None) -> None:
        depth = min(self._named.steady_depth, len(frames) - 1)
        if depth >= (len(base.frames) if base else 0) + _SHORTEST_TRUNK and len(self.states) == 1:
            self._adopt_trunk(Trunk(self._mirror, frames, depth, self._walker.frame_size, base))
        self._named.steady_depth = sys.maxsize

    def _adopt_trunk(self, trunk: Trunk | None) -> None:
        """From the next on, each copy starts with what the interpreter says, and then the trunk."""
        spans, size = (self.interpreter.spans, self.interpreter.size) if self.interpreter else (b"", 0)
        self._trunk, self._trunk_in_copy = trunk, slice(size, size + len(trunk.expected if trunk else b""))
        self._mirror.start_with(spans + (trunk.spans if trunk else b""), self._trunk_in_copy.stop)

    def _salvage(self, frames: list[RawFrame], rooted: bool) -> None:
        self._named.salvage(frames, rooted)
        self._glance = None
        if not rooted:
            self.cause, self._members = _NONE, NO_MEMBERS
