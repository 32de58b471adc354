"""What a query asks of a store, and how any store's rows become its result."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truthprof.fleet.pool import Pool
from truthprof.model.digest import Digest, Key, added_up
from truthprof.model.profile import LabelSet, Provenance
from truthprof.model.stacks import NO_STACK
from truthprof.model.vocabulary import FLEET

_MOST_NOTES = 10


class Question(NamedTuple):
    #: Unix seconds. A window counts, whole, if it ended after `since` and by `until`.
    since: float
    until: float
    labels: LabelSet
    #: Those labels of processes that the result keeps.
    by: Sequence[str]

    def covers(self, ended: float) -> bool:
        return self.since < ended <= self.until

    def relabel(self, labels: LabelSet, process_keys: Sequence[str]) -> LabelSet | None:
        """Without the processes' labels that are not asked about. None if the process is not wanted."""
        if any(labels.get(key) != value for key, value in self.labels.items() if key in process_keys):
            return None
        return {k: v for k, v in labels.items() if k not in process_keys or k in self.by or k in self.labels}


class Answer:
    def __init__(self, question: Question) -> None:
        self.pool = Pool()
        self.notes: list[str] = []
        self.windows = self._dropped = 0
        self.thinning = 1
        self._question = question
        self._started, self._ended = math.inf, -math.inf
        self._pythons, self._process_keys = set[str](), set[str]()

    def add_window(self, window: Digest) -> None:
        if self.pool.add_digest(window, lambda labels: self._question.relabel(labels, window.process_keys)):
            self.count(1, window.started, window.ended, window.dropped)
            self.describe(window.process_keys, window.provenance.pythons)

    def count(self, windows: int, started: float, ended: float, dropped: int) -> None:
        self.windows += windows
        self._dropped += dropped
        self._started, self._ended = min(self._started, started), max(self._ended, ended)

    def describe(self, process_keys: Sequence[str], pythons: Sequence[str]) -> None:
        self._process_keys.update(process_keys)
        self._pythons.update(pythons)

    def digest(self, title: str) -> Digest | None:
        """None if no sample passes."""
        if not self.windows:
            return None
        notes = self.notes[:_MOST_NOTES]
        if self._dropped:
            notes.append(f"Windows that agents had to drop: {self._dropped:,}. Totals lack them.")
        provenance = Provenance(
            FLEET, tuple(sorted(self._pythons)), complete=True, notes=tuple(notes), thinning=self.thinning
        )
        facts = {"id": secrets.randbits(63), "title": title, "started": self._started, "provenance": provenance}
        digest = self.pool.digest(self._ended - self._started, process_keys=sorted(self._process_keys), **facts)
        digest = self._filtered(digest) if self._question.labels else digest
        return digest if (digest.keys[Key.STACK] != NO_STACK).any() else None

    def _filtered(self, digest: Digest) -> Digest:
        """The other samples of a wanted process stay, without their stacks: intervals must know of them."""
        wanted = self._question.labels.items()
        of_process = {pair for pair in wanted if pair[0] in self._process_keys}
        kept, chosen = (
            np.array([pairs <= labels.items() for labels in digest.label_sets])[digest.keys[Key.LABELS]]
            for pairs in (of_process, wanted)
        )
        keys = digest.keys.copy()
        keys[np.ix_([Key.STACK, Key.HOLDER], ~chosen)] = NO_STACK
        keys[Key.LABELS, ~chosen] = 0
        keys, sums = added_up(keys[:, kept], digest.sums[:, kept])
        return replace(digest, keys=keys, sums=sums)
