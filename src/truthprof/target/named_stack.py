"""Gives a thread's frames their names, and checks that the code at an address is still the code that was named."""

from truthprof.target.code import UNREAD_SITE, CodeCache, Site
from truthprof.target.memory import Unreadable
from truthprof.target.walker import SHIM, RawFrame


class NamedStack:
    """Holds the latest stack, and does work only for the part that differs from the one before."""

    def __init__(self, codes: CodeCache) -> None:
        #: Root first. There are none if the stack was not whole.
        self.frames: list[RawFrame] = []
        #: Always the same list. None stands for a frame that a traceback would not show.
        self.sites: list[Site | None] = []
        #: How many sites, and how many frames, have stayed the same since the owner last set these.
        self.kept = self.steady_depth = 0
        #: For how many stacks in a row only the top frame has moved.
        self.unmoved_for = 0
        #: When all the code is next due to be checked.
        self.recheck_at = 0
        self._settled_depth = self._settled_before = 0
        self._codes = codes

    def update(self, frames: list[RawFrame], same: int, now: int) -> bool:
        """The first `same` frames are known to equal the last ones. False if some code could not be read."""
        old, codes = self.frames, self._codes
        shared = len(old) if len(old) < len(frames) else len(frames)
        while same < shared and frames[same] == old[same]:
            same += 1
        if same < self.steady_depth:
            self.steady_depth = same
        # A frame keeps its code alive. So where the same calls lead to the same long-lived code as in the
        # last sample, only an occasional check is needed, against a swap between the two samples.
        lasting = same + (same < shared and frames[same][0] == old[same][0])
        trusted = lasting if lasting < self._settled_depth else self._settled_depth
        try:
            for code, _, _, owner in frames[trusted:lasting]:
                if owner < SHIM and codes[code].found_at > self._settled_before:
                    break
                trusted += 1
            check_from = trusted
            if now >= self.recheck_at or codes.volatile:
                check_from = 0
                self.recheck_at, self._settled_before = codes.terms_of_trust(now)
            doubtful = {frame[0] for frame in frames[check_from:] if frame[3] < SHIM}
            if doubtful and not codes.unchanged(doubtful) and (replaced := codes.drop_replaced(doubtful)):
                first = next(depth for depth, frame in enumerate(frames) if frame[0] in replaced)
                codes.volatile |= first < trusted
                same, trusted = min(same, first), min(trusted, first)
            # Another thread may have found a replacement first, so name afresh whatever is not trusted.
            start = same if same < check_from else check_from
            fresh = [codes[code][at] if owner < SHIM else None for code, _, at, owner in frames[start:]]
        except Unreadable:
            return False
        if start < same and fresh[: same - start] != self.sites[start:same]:
            same = start
        self.sites[start:] = fresh
        self.frames, self._settled_depth = frames, trusted
        unmoved = len(old) == len(frames) == trusted and not codes.volatile
        self.unmoved_for = self.unmoved_for + 1 if unmoved and frames else 0
        if same < self.kept:
            self.kept = same
        return True

    def move_to(self, instruction: int) -> None:
        """Only the top frame has moved, and to an instruction that has a name already."""
        reference, previous, before, owner = self.frames[-1]
        self.unmoved_for += 1
        if instruction != before:
            self.sites[-1] = self._codes[reference][instruction]
            self.frames[-1] = reference, previous, instruction, owner
            self.kept = min(self.kept, len(self.sites) - 1)

    def recheck(self, now: int) -> bool:
        """Whether all the code is still what it was."""
        codes, references = self._codes, {frame[0] for frame in self.frames if frame[3] < SHIM}
        if codes.volatile or not (codes.keys() >= references and codes.unchanged(references)):
            return False
        self.recheck_at, self._settled_before = codes.terms_of_trust(now)
        return True

    def salvage(self, frames: list[RawFrame], rooted: bool) -> None:
        """Names what it can, and marks each gap with an [unread] frame."""
        codes = self._codes
        codes.drop_replaced({frame[0] for frame in frames})
        sites: list[Site | None] = [] if rooted else [UNREAD_SITE]
        for code, _, at, owner in dict.fromkeys(frames):  # Without the repeats of a cycle.
            try:
                sites.append(codes[code][at] if owner < SHIM else None)
            except Unreadable:
                codes.forget(code)  # It may have been misread in a member that no check covers.
                if sites[-1:] != [UNREAD_SITE]:
                    sites.append(UNREAD_SITE)
        self.sites[:], self.frames = sites, []
        self.kept = self._settled_depth = self.unmoved_for = 0
