"""Reads the await chains of a process's asyncio tasks. It needs no pause, as a suspended task stands still."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from truthprof.model.vocabulary import TASK
from truthprof.target.code import UNREAD_SITE, CodeCache, Site, marker
from truthprof.target.generators import KINDS, Chain, Generators
from truthprof.target.labels import Labels
from truthprof.target.locate import Runtime
from truthprof.target.memory import Unreadable
from truthprof.target.objects import Objects
from truthprof.target.stack import Activation
from truthprof.target.task_list import TaskList

#: Where a task keeps its coroutine, after the object's head (Modules/_asynciomodule.c, which has no header file).
_COROUTINE = {11: 120, 12: 120, 13: 104, 14: 112, 15: 112}
#: Likewise for a future's loop, its first callback and the list of the others; and after the coroutine, the context.
_LOOP, _FIRST_CALLBACK, _CALLBACKS, _CONTEXT = 0, 8, 24, 16
_MOST_ANCESTORS, _MOST_HOPS, _MOST_CALLBACKS = 20, 4, 4
_RETRIES = 7
_TASK_SITE = marker(TASK)


class Suspended(NamedTuple):
    loop: int
    #: Root first: the chains of the tasks that wait for it, and then its own.
    sites: list[Site | None]
    labels: str
    #: How many tasks it stands for.
    weight: float


class Tasks:
    def __init__(self, objects: Objects, runtime: Runtime) -> None:
        self._objects, self._layout = objects, runtime.layout
        self._head = runtime.layout.object_size
        self._list = TaskList(objects, runtime)
        self._generators, self._labels = Generators(CodeCache(objects)), Labels(objects)

    def sample(self, most: int) -> list[Suspended]:
        """Those among up to `most` random tasks that are suspended."""
        chains: dict[int, Chain] = {}
        return [found for chosen in self._list.choose(most) if (found := self._suspended(*chosen, chains))]

    def _suspended(self, task: int, weight: float, chains: dict[int, Chain]) -> Suspended | None:
        objects = self._objects
        with contextlib.suppress(Unreadable):
            if not (coroutine := self._coroutine(task)):
                return None
            if written_in_c := self._is_written_in_c(task):
                loop = objects.word(task + self._head + _LOOP)
                context = objects.word(task + self._head + _COROUTINE[self._layout.minor] + _CONTEXT)
            else:
                loop, context = objects.attribute(task, "_loop"), objects.attribute(task, "_context")
            if not (sites := self._sites(coroutine, chains)):
                return None
            labels = self._labels.of_context(context)
            with contextlib.suppress(Unreadable):
                for ancestor in self._ancestors(task) if written_in_c else ():
                    if above := self._sites(self._coroutine(ancestor), chains):
                        sites = [*above, _TASK_SITE, *sites]
            return Suspended(loop, sites, labels, weight)
        return None

    def _ancestors(self, task: int) -> Iterator[int]:
        for _ in range(_MOST_ANCESTORS):
            if not (task := self._waiter(task, _MOST_HOPS)):
                return
            yield task

    def _sites(self, coroutine: int, chains: dict[int, Chain]) -> list[Site | None]:
        """Empty if it runs. If it moves on too often to be read whole, it is known only by its own frame."""
        generators = self._generators
        if coroutine in chains and generators.stands(chains[coroutine]):
            return _named(chains[coroutine].frames)
        if not (first := generators.chain(coroutine)).frames:
            return []
        for chain in itertools.chain([first], map(generators.chain, [coroutine] * _RETRIES)):
            if generators.stands(chain):
                chains[coroutine] = chain
                return _named(chain.frames)
        return [*_named(first.frames[:1]), UNREAD_SITE]

    def _coroutine(self, task: int) -> int:
        """0 if it is no task, as a plain future is not."""
        objects = self._objects
        with contextlib.suppress(Unreadable):
            if self._is_written_in_c(task):
                coroutine = objects.word(task + self._head + _COROUTINE[self._layout.minor])
            else:  # As nest_asyncio makes them.
                coroutine = objects.attribute(task, "_coro") if objects.kind(task) == "Task" else 0
            return coroutine if coroutine and objects.kind(coroutine) in KINDS else 0
        return 0

    def _is_written_in_c(self, task: int) -> bool:
        objects = self._objects
        return (
            objects.word(objects.word(task + self._layout.object_type) + self._layout.type_basic_size)
            >= self._list.task_size
        )

    def _waiter(self, future: int, hops: int) -> int:
        """The task that its completion would wake: at once, or through gather, wait, shield or a TaskGroup."""
        for callback in self._callbacks(future):
            for other in self._held_by(callback):
                if other != future and self._coroutine(other) and self._is_written_in_c(other):
                    return other
                if hops and self._objects.kind(other).endswith("Future") and (task := self._waiter(other, hops - 1)):
                    return task
        return 0

    def _callbacks(self, future: int) -> Iterator[int]:
        objects, layout = self._objects, self._layout
        if first := objects.word(future + self._head + _FIRST_CALLBACK):
            yield first
        if others := objects.word(future + self._head + _CALLBACKS):
            pairs = objects.words(
                objects.word(others + layout.list_items), min(objects.length(others), _MOST_CALLBACKS)
            )
            yield from (objects.word(pair + layout.tuple_items) for pair in pairs)

    def _held_by(self, callback: int) -> Iterator[int]:
        objects, layout = self._objects, self._layout

        def items(sequence: int) -> list[int]:
            return objects.words(sequence + layout.tuple_items, min(objects.length(sequence), 8)) if sequence else []

        match objects.kind(callback):
            case "builtin_function_or_method":
                yield objects.word(callback + self._head + 8)
            case "method" if objects.kind(group := objects.word(callback + self._head + 8)) == "TaskGroup":
                yield objects.attribute(group, "_parent_task")
            case "functools.partial":
                yield from itertools.islice(items(objects.word(callback + self._head + 8)), 1)
            case "function":  # A task in a closure is only being watched, as `shield` watches its own.
                held = (
                    objects.word(cell + self._head) for cell in items(objects.word(callback + layout.function_closure))
                )
                yield from (value for value in held if value and objects.kind(value).endswith("Future"))


def _named(frames: list[Activation]) -> list[Site | None]:
    return [frame.code[frame.instruction] or frame.code.start() for frame in frames]
