"""Between whole stacks and the caller/callee pairs that pstats and callgrind keep."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import accumulate, count
from typing import NamedTuple

import numpy as np

from truthprof.model.arrays import Floats, Ids, sum_by
from truthprof.model.profile import Frame, Profile
from truthprof.model.stacks import NO_STACK, Tree

#: A graph can hold exponentially many paths. About this many are followed, chosen in proportion to their weight.
_MOST_PATHS = 400_000
_ALWAYS_FOLLOWED = 4
_GOLDEN = (math.sqrt(5) - 1) / 2
_OUTSIDE = None
#: A share of a function's weight that the rounding in a file may explain.
ROUNDING = 1e-6
LACKING = Frame("[callees that the file lacks]")
_WORTH_RESTORING = 0.05


class Call(NamedTuple):
    #: The frame that calls, or NO_STACK; the function called.
    site: int
    callee: int
    own: float
    #: With recursion counted once, so that the calls of a function add up to its inclusive weight.
    inclusive: float


def calls_of(profile: Profile, metric: str, function: Ids) -> list[Call]:
    """`function` gives each frame's function, as the id of a frame."""
    stacks, width = profile.stacks, len(profile.frames)
    own = profile.by_stack(profile.weights(metric))
    callee, below = function[stacks.frame], stacks.subtree_sums(own)
    site = np.where(stacks.parent >= 0, stacks.frame[stacks.parent], NO_STACK)
    pairs, pair = np.unique(site * width + callee, return_inverse=True)
    used = sum_by(pair, stacks.subtree_sums(np.sign(own)), len(pairs)) > 0
    sums = (sum_by(pair, values, len(pairs)) for values in (own, below * stacks.outermost(callee)))
    return list(map(Call, *(column[used].tolist() for column in (pairs // width, pairs % width, *sums))))


class CallGraph:
    """Rebuilds stacks by taking each function to do the same work for all of its callers. That is an estimate."""

    def __init__(self) -> None:
        self._own: dict[Hashable, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        self._calls: dict[Hashable, dict[tuple[int, Hashable], float]] = defaultdict(lambda: defaultdict(float))
        #: By function, with the calls that weigh nothing: a file gives those that close a cycle no weight.
        self._callers: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._offsets = (step * _GOLDEN % 1 for step in count(1))

    def add_own(self, function: Hashable, frame: int, weight: float) -> None:
        if weight > 0:
            self._own[function][frame] += weight

    def add_call(self, caller: Hashable, site: int, callee: Hashable, weight: float) -> None:
        self._callers[callee].append(caller)
        if weight > 0 and caller != callee:
            self._calls[caller][site, callee] += weight

    def add_entry(self, function: Hashable, weight: float) -> None:
        """For calls from outside. A function that nothing calls needs none."""
        self.add_call(_OUTSIDE, NO_STACK, function, weight)

    def restore(self, unaccounted: Iterable[tuple[Hashable, int, float]], heaviest: float, lacking: int) -> None:
        """If the `heaviest` function outweighs all that is listed, gives the difference to the frame `lacking`.

        It is called by each function, from a frame, in proportion to the weight that is unaccounted for there.
        """
        listed = sum(sum(own.values()) for own in self._own.values())
        if (left := heaviest - listed) > _WORTH_RESTORING * listed:
            self.add_own(LACKING, lacking, left)
            for function, site, weight in unaccounted:
                self.add_call(function, site, LACKING, weight)
                left -= max(weight, 0)
            self.add_entry(LACKING, left)

    def balance(self, frames: Mapping[Hashable, int], lacking: int) -> dict[int, float]:
        """For a file that lists neither entries nor totals. Gives inclusive weights, by the functions' `frames`.

        Outside cycles, what goes into a function must come out. So a surplus is an entry, and a deficit was left out.
        """
        received: dict[Hashable, float] = defaultdict(float)
        for calls in self._calls.values():
            for (_, callee), weight in calls.items():
                received[callee] += weight
        spent = {
            function: sum(self._own[function].values()) + sum(self._calls.get(function, {}).values())
            for function in self._outside_cycles()
            if function in frames
        }
        for function, weight in spent.items():
            if weight - received[function] > ROUNDING * weight:
                self.add_entry(function, weight - received[function])
        inclusive = {frames[function]: max(weight, received[function]) for function, weight in spent.items()}
        deficits = ((function, frames[function], received[function] - weight) for function, weight in spent.items())
        self.restore(deficits, max(inclusive.values(), default=0), lacking)
        return inclusive

    def unfold(self, tree: Tree) -> tuple[Ids, Floats]:
        """Stacks and their weights. Every function's own weight, and so the total, is kept exactly."""
        order = self._callers_first()
        place = {function: index for index, function in enumerate(order)}
        callers: dict[Hashable, list[tuple[Hashable, int, float]]] = defaultdict(list)
        for caller, calls in self._calls.items():
            for (site, callee), weight in calls.items():
                if place[caller] < place[callee]:  # Leaving out the calls that close a cycle.
                    callers[callee].append((caller, site, weight))

        flow = {function: sum(self._own[function].values()) for function in order}
        for function in reversed(order):
            whole = sum(weight for _, _, weight in callers[function])
            callers[function] = [(caller, site, weight / whole) for caller, site, weight in callers[function]]
            for caller, _, share in callers[function]:
                flow[caller] += share * flow[function]
        grain = sum(flow.values()) / _MOST_PATHS

        from_outside = ([NO_STACK], [1.0])
        #: By function: the stacks from which it is called, and the running sum of their shares.
        contexts: dict[Hashable, tuple[list[int], list[float]]] = {_OUTSIDE: from_outside}
        stacks, weights = [], []
        for function in filter(flow.__getitem__, order[1:]):
            ways = [
                (NO_STACK if caller is _OUTSIDE else tree.child(stack, site), share * part)
                for caller, site, share in callers[function]
                if caller in contexts
                for stack, part in self._some_of(*contexts[caller], share * flow[function] / grain)
            ]
            contexts[function] = ([s for s, _ in ways], list(accumulate(w for _, w in ways))) if ways else from_outside
            for frame, weight in self._own[function].items():
                for stack, part in self._some_of(*contexts[function], weight / grain):
                    stacks.append(tree.child(stack, frame))
                    weights.append(weight * part)
        return np.array(stacks, np.int64), np.array(weights, np.float64)

    def _some_of(self, stacks: list[int], running: list[float], wanted: float) -> Iterator[tuple[int, float]]:
        """All the stacks with their shares or, if they are too many, a systematic sample."""
        if len(stacks) <= max(wanted, _ALWAYS_FOLLOWED):
            for stack, before, after in zip(stacks, [0, *running], running, strict=False):
                yield stack, (after - before) / running[-1]
            return
        picks, offset = max(math.ceil(wanted), 1), next(self._offsets)
        for pick in range(picks):
            yield stacks[bisect(running, (pick + offset) / picks * running[-1], hi=len(stacks) - 1)], 1 / picks

    def _outside_cycles(self) -> Iterator[Hashable]:
        """Kosaraju's search for strongly connected parts. Calling itself does not put a function in a cycle."""
        callees: dict[Hashable, list[Hashable]] = defaultdict(list)
        for callee, callers in self._callers.items():
            for caller in callers:
                callees[caller].append(callee)
        seen: set[Hashable] = set()
        for function in _finishing_order([*self._own, *callees], callees.__getitem__, set())[::-1]:
            if len(_finishing_order([function], lambda callee: self._callers.get(callee, ()), seen)) == 1:
                yield function

    def _callers_first(self) -> list[Hashable]:
        """A depth-first search, heaviest call first, so that it is the light calls that close cycles."""

        def callees(function: Hashable) -> Iterator[Hashable]:
            calls = self._calls.get(function, {})
            return (callee for _, callee in sorted(calls, key=calls.__getitem__, reverse=True))

        called = {callee for calls in self._calls.values() for _, callee in calls}
        others = sorted(dict.fromkeys([*self._calls, *self._own]), key=called.__contains__)
        return [_OUTSIDE, *_finishing_order([*callees(_OUTSIDE), *others], callees, {_OUTSIDE})[::-1]]


def _finishing_order(
    starts: Iterable[Hashable], following: Callable[[Hashable], Iterable[Hashable]], seen: set[Hashable]
) -> list[Hashable]:
    """Of a depth-first search that passes over what it has `seen`."""
    finished: list[Hashable] = []
    path: list[tuple[Hashable, Iterator[Hashable]]] = [(None, iter(starts))]
    while path:
        for node in path[-1][1]:
            if node not in seen:
                seen.add(node)
                path.append((node, iter(following(node))))
                break
        else:
            finished.append(path.pop()[0])
    return finished[:-1]
