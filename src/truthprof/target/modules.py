"""Looks modules up in another process's main interpreter."""

from truthprof.target.memory import Unreadable
from truthprof.target.objects import Objects

_MOST_ENTRIES = 100_000


class Modules:
    def __init__(self, objects: Objects, runtime: int) -> None:
        self._objects, self._runtime = objects, runtime
        self._size = 0

    def interpreter(self) -> int:
        return self._objects.word(self._runtime + self._objects.layout.runtime_interpreters + 8)

    def find(self, name: str) -> int:
        """0 if it has not been imported. Asking again costs little while no module has been added."""
        objects = self._objects
        modules = objects.word(self.interpreter() + objects.layout.interp_modules)
        if (size := objects.length(modules)) == self._size:
            return 0
        found = self._look_up(modules, name)
        self._size = 0 if found else size
        return found

    def member(self, module: int, name: str) -> int:
        if not (found := self._look_up(self._objects.word(module + self._objects.layout.object_size), name)):
            raise Unreadable  # It is still being imported.
        return found

    def _look_up(self, mapping: int, name: str) -> int:
        objects = self._objects
        items = list(objects.dict_items(mapping, _MOST_ENTRIES))
        lengths = objects.scattered([key + objects.layout.object_size for key, _ in items])
        candidates = (item for item, length in zip(items, lengths, strict=False) if length == len(name))
        return next((value for key, value in candidates if objects.text(key) == name), 0)
