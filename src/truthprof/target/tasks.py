"""Finds a process's asyncio tasks, and the await chain of each. It needs no pause, as a suspended task stands still."""

import contextlib
import itertools
import random
from collections.abc import Iterator
from typing import NamedTuple

from truthprof.model.vocabulary import TASK
from truthprof.target.code import CodeCache, Site, marker
from truthprof.target.generators import KINDS, Generators
from truthprof.target.labels import Labels
from truthprof.target.locate import Runtime
from truthprof.target.memory import Unreadable
from truthprof.target.modules import Modules
from truthprof.target.objects import Objects

#: Where a task keeps its coroutine, after the object's head (Modules/_asynciomodule.c, which has no header file).
_COROUTINE = {11: 120, 12: 120, 13: 104, 14: 112, 15: 112}
#: Likewise for a future's loop, its first callback and the list of the others; and after the coroutine, the context.
_LOOP, _FIRST_CALLBACK, _CALLBACKS, _CONTEXT = 0, 8, 24, 16
_MOST_TASKS, _MOST_THREADS = 2_000_000, 10_000
_MOST_ANCESTORS, _MOST_HOPS, _MOST_CALLBACKS = 20, 4, 4
_DRIFT = 32
_SLOTS_AT_ONCE, _DELETED = 1024, 2**64 - 1
_TASK_SITE = marker(TASK)


class Suspended(NamedTuple):
    loop: int
    #: Root first: the chains of the tasks that wait for it, and then its own.
    sites: list[Site | None]
    labels: str


class Tasks:
    def __init__(self, objects: Objects, runtime: Runtime) -> None:
        self._objects, self._layout = objects, runtime.layout
        self._head = runtime.layout.object_size
        self._modules = Modules(objects, runtime.address)
        self._generators, self._labels = Generators(CodeCache(objects)), Labels(objects)
        self._registry = self._task_size = self._node_offset = self._list_offset = 0
        self._nodes: list[int] = []

    def sample(self, most: int) -> tuple[list[Suspended], float]:
        """Those among about `most` random tasks that are suspended, and how many tasks each stands for."""
        try:
            tasks, weight = self._choose(most) if self._registry or self._find_registry() else ([], 1)
        except Unreadable:
            return [], 1
        chains: dict[int, list[Site | None]] = {}
        return [found for task in tasks if (found := self._suspended(task, chains))], weight

    def _find_registry(self) -> bool:
        modules = self._modules
        if module := modules.find("asyncio.tasks"):
            tasks = modules.member(module, "_all_tasks" if self._layout.minor == 11 else "_scheduled_tasks")
            # From 3.14 on a task ends with its node in a list, and then in free-threaded builds with a thread's id.
            size = self._objects.word(modules.member(module, "_CTask") + self._layout.type_basic_size)
            self._task_size, self._node_offset = size, size - (24 if self._layout.free_threaded else 16)
            self._registry = self._objects.attribute(tasks, "data")
        return bool(self._registry)

    def _choose(self, most: int) -> tuple[list[int], float]:
        objects, layout = self._objects, self._layout
        if listed := self._listed() if layout.state_tasks else []:
            chosen = random.sample(listed, min(most, len(listed)))
            return [node - self._node_offset for node in chosen], len(listed) / len(chosen)
        # A set of weak references. Each slot of its table has the same chance to lie in the stretch that is read.
        used, mask, table = objects.words(self._registry + layout.set_used, 3)
        if not 0 < used <= mask < 8 * _MOST_TASKS:
            return [], 1
        stretch = min(_SLOTS_AT_ONCE, mask + 1)
        entries = objects.words(table + 16 * stretch * random.randrange((mask + 1) // stretch), 2 * stretch)
        references = [
            key for key, hashed in zip(entries[::2], entries[1::2], strict=True) if key and hashed != _DELETED
        ]
        chosen = random.sample(references, min(most, len(references)))
        weight = (mask + 1) / stretch * len(references) / max(len(chosen), 1)
        return objects.scattered([reference + self._head for reference in chosen]), weight

    def _listed(self) -> list[int]:
        """The nodes of every thread's list. The links that were there last time are read together."""
        objects, layout = self._objects, self._layout
        following = dict(zip(self._nodes, objects.scattered(self._nodes), strict=False))
        nodes: dict[int, None] = {}
        state = objects.word(self._modules.interpreter() + layout.interp_threads)
        for _ in range(_MOST_THREADS):
            if not state:
                break
            head = state + (self._list_offset or self._find_list(state))
            node, last = objects.words(head, 2)
            while node and node != head and node not in nodes and len(nodes) < _MOST_TASKS:
                nodes[node] = None
                node = head if node == last else following.get(node) or objects.word(node)
            state = objects.word(state + layout.state_next)
        self._nodes = list(nodes)
        return self._nodes

    def _find_list(self, state: int) -> int:
        """Its place moves between patch releases. It is the first there whose first node points back at it."""
        usual = self._layout.state_tasks or 0
        for offset in range(usual - _DRIFT, usual + _DRIFT + 1, 8):
            with contextlib.suppress(Unreadable):
                if self._objects.word(self._objects.word(state + offset) + 8) == state + offset:
                    self._list_offset = offset
                    return offset
        raise Unreadable

    def _suspended(self, task: int, chains: dict[int, list[Site | None]]) -> Suspended | None:
        objects, own = self._objects, None
        for _ in range(3):
            with contextlib.suppress(Unreadable):
                own = self._chain(task)
                break
        if not own:
            return None
        with contextlib.suppress(Unreadable):
            if not self._is_written_in_c(task):
                context = objects.attribute(task, "_context")
                return Suspended(objects.attribute(task, "_loop"), own, self._labels.of_context(context))
            sites, child = own, task
            with contextlib.suppress(Unreadable):
                for _ in range(_MOST_ANCESTORS):
                    if not (child := self._waiter(child, _MOST_HOPS)):
                        break
                    chains[child] = chains.get(child) or self._chain(child)
                    sites = [*chains[child], *[_TASK_SITE] * bool(chains[child]), *sites]
            context = objects.word(task + self._head + _COROUTINE[self._layout.minor] + _CONTEXT)
            return Suspended(objects.word(task + self._head + _LOOP), sites, self._labels.of_context(context))
        return None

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
            >= self._task_size
        )

    def _chain(self, task: int) -> list[Site | None]:
        coroutine = self._coroutine(task)
        frames = list(self._generators.chain(coroutine)) if coroutine else []
        if frames and self._generators.frame_of(frames[-1].address - self._layout.generator_frame) != frames[-1]:
            raise Unreadable
        return [frame.code[frame.instruction] or frame.code.start() for frame in frames]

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
