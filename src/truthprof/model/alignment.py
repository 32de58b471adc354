"""Puts several profiles on one call tree, although their files and lines have moved."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from operator import eq

import numpy as np

from truthprof.model.origin import import_path
from truthprof.model.profile import Frame, Profile
from truthprof.model.stacks import Tree

#: Of a function with more lines than this, only the first ones vote on how far it has moved.
_MOST_VOTERS = 60

Function = tuple[str, str]


def align(profiles: Sequence[Profile]) -> list[Profile]:
    """The same profiles with common `frames` and `stacks`. Where they differ, the last one names the code."""
    matcher, tree, mapped = _Matcher(), Tree(), []
    for profile in reversed(profiles):
        mapped.append(profile.stacks.grafted(tree, np.array(matcher.number(profile.frames), np.int64)))
    frames, stacks = tuple(matcher.frames), tree.stacks()
    return [replace(p.on_tree(stacks, ids), frames=frames) for p, ids in zip(profiles, mapped[::-1], strict=True)]


class _Matcher:
    """A function is known by its file and name; a line by its text or, without that, by its place among the others."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self._functions_in: dict[str, set[str]] = defaultdict(set)
        self._first_lines: dict[Function, int] = {}
        self._by_text: dict[tuple[Function, str], int] = {}
        self._by_line: dict[Function, dict[int, int]] = defaultdict(dict)

    def number(self, frames: Sequence[Frame]) -> list[int]:
        files, lines = self._match_files(frames), defaultdict(set)
        for frame in frames:
            lines[files[frame.file], frame.function].add(frame.line)
        shifts = {function: self._shift(function, own) for function, own in lines.items()}
        numbers = []
        for frame in frames:
            function, text = (files[frame.file], frame.function), frame.source.strip()
            number = self._by_text.get((function, text))
            if number is None:
                number = self._by_line[function].get(frame.line + shifts[function])
                if number is None or (text and self.frames[number].source.strip()):
                    number = self._add(function, frame, frame.line + shifts[function])
            numbers.append(number)
        return numbers

    def _add(self, function: Function, frame: Frame, shifted: int) -> int:
        first_line = self._first_lines.setdefault(function, frame.first_line)
        self._functions_in[function[0]].add(frame.function)
        self._by_line[function].setdefault(shifted, len(self.frames))
        if text := frame.source.strip():
            self._by_text[function, text] = len(self.frames)
        self.frames.append(Frame(frame.function, function[0], frame.source, first_line, frame.line, frame.line))
        return len(self.frames) - 1

    def _shift(self, function: Function, lines: set[int]) -> int:
        known = sorted(self._by_line[function])[:_MOST_VOTERS]
        votes = Counter(theirs - ours for theirs in known for ours in sorted(lines)[:_MOST_VOTERS])
        return max(votes, key=lambda shift: (votes[shift], -abs(shift)), default=0)

    def _match_files(self, frames: Sequence[Frame]) -> dict[str, str]:
        """Another checkout or environment changes how a path begins. A copy of a script changes how it ends."""
        functions = defaultdict(set)
        for frame in frames:
            functions[frame.file].add(frame.function)
        files = {file: file for file in functions}
        new = {file for file in functions if file and file not in self._functions_in}
        missing = {file for file in self._functions_in if file and file not in functions}
        holders = defaultdict(list)
        for file in missing:
            for name in {*self._functions_in[file], file.rpartition("/")[2]} - {"<module>"}:
                holders[name].append(file)
        pairs = []
        for ours in new:
            name = ours.rpartition("/")[2]
            renamed = {
                file for function in functions[ours] if len(holders[function]) == 1 for file in holders[function]
            }
            for theirs in holders[name] or renamed or (missing if len(missing) == len(new) == 1 else ()):
                same_kind = (import_path(ours) == ours) == (import_path(theirs) == theirs)
                if same_kind and (holders[name] or import_path(ours) == ours):
                    ending = sum(takewhile(bool, map(eq, ours.split("/")[::-1], theirs.split("/")[::-1])))
                    pairs.append((ending, len(functions[ours] & self._functions_in[theirs]), ours, theirs))
        for _, _, ours, theirs in sorted(pairs, reverse=True):
            if ours in new and theirs in missing:
                files[ours] = theirs
                new.remove(ours)
                missing.remove(theirs)
        return files
