"""Chooses among a process's asyncio tasks at random, from where the interpreter lists them."""

import contextlib
import random
from collections.abc import Iterator

from truthprof.target.locate import Runtime
from truthprof.target.memory import Unreadable
from truthprof.target.modules import Modules
from truthprof.target.objects import Objects

_MOST_TASKS, _MOST_THREADS = 2_000_000, 10_000
_DRIFT = 32
#: A list of up to so many costs less to read than one task does.
_SHORT_LIST = 200
#: Of a set, a stretch is read that should hold this many tasks, but it has no more slots than that.
_TASKS_AT_ONCE, _SLOTS_AT_ONCE = 16, 1024
_DELETED = 2**64 - 1


class TaskList:
    def __init__(self, objects: Objects, runtime: Runtime) -> None:
        self._objects, self._layout = objects, runtime.layout
        self._modules = Modules(objects, runtime.address)
        #: Of a task that is written in C.
        self.task_size = 0
        self._registry = self._list_offset = 0
        self._nodes: list[int] = []

    def choose(self, most: int) -> Iterator[tuple[int, float]]:
        """Tasks, and how many each stands for. Each is chosen only when it is asked for, and should be read at once.

        Of tasks that were chosen together, the brief ones would have ended before their turn, and be undercounted.
        """
        with contextlib.suppress(Unreadable):
            if self._registry or self._find_registry():
                heads = self._heads_in_use() if self._layout.state_tasks else []
                yield from self._from_lists(heads, most) if heads else self._from_set(most)

    def _find_registry(self) -> bool:
        modules = self._modules
        if module := modules.find("asyncio.tasks"):
            tasks = modules.member(module, "_all_tasks" if self._layout.minor == 11 else "_scheduled_tasks")
            self.task_size = self._objects.word(modules.member(module, "_CTask") + self._layout.type_basic_size)
            self._registry = self._objects.attribute(tasks, "data")
        return bool(self._registry)

    def _from_set(self, most: int) -> Iterator[tuple[int, float]]:
        """It holds weak references. Each slot of its table has the same chance to lie in the stretch that is read."""
        objects, layout = self._objects, self._layout
        picks = min(most, objects.word(self._registry + layout.set_used))
        for pick in range(picks):
            used, mask, table = objects.words(self._registry + layout.set_used, 3)
            if not 0 < used <= mask < 8 * _MOST_TASKS:
                return
            stretch = min(mask + 1, _SLOTS_AT_ONCE, 1 << (_TASKS_AT_ONCE * mask // used).bit_length())
            entries = objects.words(table + 16 * stretch * random.randrange((mask + 1) // stretch), 2 * stretch)
            slots = zip(entries[::2], entries[1::2], strict=True)
            if references := [key for key, hashed in slots if key and hashed != _DELETED]:
                task = objects.word(_from_part(references, pick, picks) + layout.object_size)
                yield task, (mask + 1) / stretch * len(references) / picks

    def _from_lists(self, heads: list[int], most: int) -> Iterator[tuple[int, float]]:
        """From 3.14 on a task ends with its node in a list, and then in free-threaded builds with a thread's id."""
        node_offset = self.task_size - (24 if self._layout.free_threaded else 16)
        nodes = self._listed(heads)
        picks = min(most, len(nodes))
        for pick in reversed(range(picks)):  # The youngest first, since a long list is not read again.
            if nodes:
                yield _from_part(nodes, pick, picks) - node_offset, len(nodes) / picks
            if pick and len(nodes) <= _SHORT_LIST:
                nodes = self._listed(heads)

    def _heads_in_use(self) -> list[int]:
        """Each thread has a list."""
        objects, layout, heads = self._objects, self._layout, []
        state = objects.word(self._modules.interpreter() + layout.interp_threads)
        for _ in range(_MOST_THREADS):
            if not state:
                break
            head = state + (self._list_offset or self._find_list(state))
            heads += [head] * (objects.word(head) not in (0, head))
            state = objects.word(state + layout.state_next)
        return heads

    def _listed(self, heads: list[int]) -> list[int]:
        """The links that were there last time are read together."""
        objects = self._objects
        following = dict(zip(self._nodes, objects.scattered(self._nodes), strict=False))
        nodes: dict[int, None] = {}
        for head in heads:
            node, last = objects.words(head, 2)
            while node and node != head and node not in nodes and len(nodes) < _MOST_TASKS:
                nodes[node] = None
                node = head if node == last else following.get(node) or objects.word(node)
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


def _from_part(items: list[int], part: int, parts: int) -> int:
    """At random. If there are as many parts as items, each has one."""
    return items[(part * len(items) + random.randrange(len(items))) // parts]
