"""Finds a process's descendants, and notices when one of them becomes a Python."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

from truthprof.errors import TruthprofError
from truthprof.record.kernel import OUR_NAME
from truthprof.record.messages import Dropped, Watch
from truthprof.target.access import describe_failure
from truthprof.target.locate import find_runtime
from truthprof.target.procfs import GONE, Listing, list_ids, read_stat

#: A process is searched for an interpreter again after this share of the time since its last exec.
_BACK_OFF, _LONGEST_BACK_OFF = 1 / 8, 1.0
#: An exec makes a process unreadable for an instant, so a refusal counts only once it has lasted this long.
_LASTING_REFUSAL = 0.05


@dataclass
class _Candidate:
    cpu_counted: int | None
    image: object = None
    since: float = 0.0
    search_at: float = 0.0
    #: Why the kernel keeps us out. The process may yet admit us, as pytest's workers do.
    refusal: str | None = None


class Family:
    def __init__(self, ancestor: int, outsiders: set[int]) -> None:
        """Follows the descendants of `ancestor`. The processes in `outsiders` are known not to be among them."""
        #: When a process last appeared or became another program.
        self.changed_at = time.monotonic()
        self._ancestor, self._members = ancestor, {ancestor}
        self._seen = outsiders
        self._candidates: dict[int, _Candidate] = {}
        self._listing = Listing()
        self._usual_address: int | None = None

    def add(self, pid: int, cpu_counted: int | None) -> None:
        self.ignore(pid)
        self._candidates[pid] = _Candidate(cpu_counted)

    def ignore(self, pid: int) -> None:
        """Never sample this process, but do follow its descendants."""
        self._members.add(pid)
        self._seen.add(pid)

    def find_descendants(self, cpu_counted: int | None = 0) -> None:
        if (present := self._listing.if_changed()) is None:
            return
        parents = {}
        for pid in present - self._seen:
            with contextlib.suppress(OSError):
                parents[pid] = read_stat(pid).parent
        self._seen = present
        self._members &= present
        while children := [pid for pid, parent in parents.items() if parent in self._members]:
            for pid in children:
                self.add(pid, cpu_counted)
                del parents[pid]

    def find_pythons(self) -> Iterator[Watch | Dropped]:
        """Each process that has become ready to sample, or has turned out to be one that we cannot."""
        for pid, candidate in list(self._candidates.items()):
            try:
                found = self._examine(pid, candidate)
            except GONE:
                del self._candidates[pid]
                if candidate.refusal:
                    yield Dropped(pid, 0, candidate.refusal)
                continue
            if found:
                del self._candidates[pid]
                yield found

    def refusals(self) -> list[Dropped]:
        """The processes that still keep us out."""
        return [Dropped(pid, 0, candidate.refusal) for pid, candidate in self._candidates.items() if candidate.refusal]

    def _examine(self, pid: int, candidate: _Candidate) -> Watch | Dropped | None:
        stat, now = read_stat(pid), time.monotonic()
        if stat.ended or stat.image[0].startswith(OUR_NAME):
            raise ProcessLookupError
        if stat.image != candidate.image:
            candidate.image = stat.image
            candidate.since = candidate.search_at = self.changed_at = now
        if now < candidate.search_at:
            return None
        candidate.search_at = now + min((now - candidate.since) * _BACK_OFF, _LONGEST_BACK_OFF)
        if stat.zombie and now > candidate.since + _LONGEST_BACK_OFF and _runs_on(pid):
            return Dropped(pid, 0, "its main thread has ended, so its memory cannot be read by its id")
        try:
            runtime = find_runtime(pid, self._usual_address)
        except (OSError, TruthprofError) as failure:
            if isinstance(failure, TruthprofError):
                return Dropped(pid, 0, str(failure))
            # All that is known of it is its name. A brief `uname` is not worth a note.
            maybe_python = pid == self._ancestor or b"python" in stat.image[0]
            if now > candidate.since + (_LASTING_REFUSAL if maybe_python else _LONGEST_BACK_OFF):
                candidate.refusal = describe_failure(pid, failure)
            return Dropped(pid, 0, candidate.refusal) if candidate.refusal and pid == self._ancestor else None
        candidate.refusal = None
        if runtime is None:
            return None
        self._usual_address = runtime.address  # Forked children have theirs in the same place.
        return Watch(pid, runtime, candidate.cpu_counted)


def _runs_on(pid: int) -> bool:
    """Whether a thread still has a stack. One that frees a large process's memory at its end has none."""
    with contextlib.suppress(*GONE):
        return any(read_stat(tid).image[1] != b"0" for tid in list_ids(f"/proc/{pid}/task"))
    return False
