"""Looks modules up in another process's main interpreter."""

from truthprof.target.memory import Unreadable
from truthprof.target.objects import Objects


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
        found = self._objects.look_up(modules, name)
        self._size = 0 if found else size
        return found

    def member(self, module: int, name: str) -> int:
        if not (found := self._objects.look_up(self._objects.word(module + self._objects.layout.object_size), name)):
            raise Unreadable  # It is still being imported.
        return found
