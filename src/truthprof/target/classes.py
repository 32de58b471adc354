"""Reads classes in another process: which of them are dicts or sets, and how a key's class hashes."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from truthprof.model.hash_tables import KeyType, Line
from truthprof.model.text import printable
from truthprof.target.code import Code
from truthprof.target.memory import WORD, Unreadable
from truthprof.target.memory_file import MemoryFile
from truthprof.target.modules import Modules
from truthprof.target.objects import Objects

# Bits of tp_flags.
_STATIC_BUILTIN, _MANAGED_WEAKREF, _MANAGED_DICT, _HEAP_TYPE = 1 << 1, 1 << 3, 1 << 4, 1 << 9
_IS_TUPLE, _IS_TYPE = 1 << 26, 1 << 31
_ROOTS = ("dict", "frozendict", "set", "frozenset")
_LARGEST_INTERPRETER = 1 << 20
_MOST_SUBCLASSES, _MOST_BASES, _MOST_ITEMS, _DEEPEST_TUPLE = 100_000, 100, 8, 2


class TableType(NamedTuple):
    name: str
    is_set: bool
    #: An instance's bytes without its entries, and how many of those lie before its address.
    basic_size: int
    prefix: int
    #: Whether it is an OrderedDict, which also keeps a list of nodes.
    ordered: bool


class Classes:
    """Classes come and go, so `table_types` begins each look afresh."""

    def __init__(self, memory: MemoryFile, objects: Objects, runtime: int) -> None:
        self._objects, self._layout = objects, objects.layout
        self._memory, self._modules = memory, Modules(objects, runtime)
        self._roots: dict[int, str] = {}
        self._subclass_places: dict[int, int] = {}
        self._key_types: dict[int, KeyType] = {}

    def table_types(self) -> dict[int, TableType]:
        """By address, the built-in ones first."""
        self._key_types.clear()
        self._roots = self._roots or self._find_roots()
        found: dict[int, TableType] = {}
        waiting = [(root, name.endswith("set"), False) for root, name in self._roots.items()]
        for kind, is_set, ordered in waiting:
            with contextlib.suppress(Unreadable):
                if kind not in found and self._flags(self._type_of(kind)) & _IS_TYPE:
                    name, flags = self._name(kind), self._flags(kind)
                    ordered |= name == "collections.OrderedDict"
                    prefix = 16 * (not self._layout.free_threaded) + 16 * bool(
                        flags & (_MANAGED_DICT | _MANAGED_WEAKREF)
                    )
                    size = prefix + self._objects.word(kind + self._layout.type_basic_size)
                    found[kind] = TableType(name, is_set, size, prefix, ordered)
                    waiting += ((subclass, is_set, ordered) for subclass in self._subclasses(kind))
        return found

    def key_type(self, key: int, depth: int = 0) -> KeyType:
        """A tuple's hash is as good as its items', so it is named after one that is hashed in Python."""
        objects, kind = self._objects, self._type_of(key)
        if kind not in self._key_types:
            if not self._flags(self._type_of(kind)) & _IS_TYPE:
                raise Unreadable
            self._key_types[kind] = KeyType(self._name(kind), self._hash_function(kind))
        own = self._key_types[kind]
        if own.hashed_by is None and depth < _DEEPEST_TUPLE and self._flags(kind) & _IS_TUPLE:
            for item in objects.words(key + self._layout.tuple_items, min(objects.length(key), _MOST_ITEMS)):
                if (inner := self.key_type(item, depth + 1)).hashed_by:
                    return KeyType(f"{own.name} of {inner.name}", inner.hashed_by)
        return own

    def _find_roots(self) -> dict[int, str]:
        builtins, roots = self._modules.find("builtins"), {}
        for name in _ROOTS:
            if name != "frozendict" or self._layout.minor >= 15:
                if len(lineage := self._lineage(self._modules.member(builtins, name))) < 2:
                    raise Unreadable
                roots[lineage[-2]] = name  # The program may have put a subclass in its place.
        return roots

    def _subclasses(self, kind: int) -> Iterator[int]:
        objects, layout = self._objects, self._layout
        place = kind + layout.type_subclasses
        if layout.builtin_subclasses and self._flags(kind) & _STATIC_BUILTIN:
            place = self._subclass_places.get(kind) or self._builtin_state(kind) + layout.builtin_subclasses
            self._subclass_places[kind] = place
        if references := objects.word(place):
            for _, reference in objects.dict_items(references, _MOST_SUBCLASSES):
                yield objects.word(reference + layout.object_size)

    def _builtin_state(self, kind: int) -> int:
        """From 3.12 on, the interpreter has what is mutable of a built-in type, at a place that patch releases move."""
        interpreter, at = self._modules.interpreter(), -1
        data = self._memory.read_some(interpreter, _LARGEST_INTERPRETER)
        while (at := data.find(WORD.pack(kind), at + 1)) >= 0:
            with contextlib.suppress(Unreadable):
                members = self._objects.word(interpreter + at + (self._layout.builtin_dict or 0))
                if self._objects.type_name(members) == "dict" and self._objects.look_up(members, "__iter__"):
                    return interpreter + at
        raise Unreadable

    def _hash_function(self, kind: int) -> Line | None:
        objects = self._objects
        for base in self._lineage(kind):
            if not self._flags(base) & _HEAP_TYPE:
                break
            if function := self._member(base, "__hash__"):
                if objects.type_name(function) != "function":
                    return None
                name, file, line, *_ = Code(objects, objects.word(function + self._layout.function_code)).start()
                if file == "<string>" and "<locals>" in name:
                    return self._generated_hash(base, function)
                return Line(printable(name), printable(file), line)
        return None

    def _generated_hash(self, kind: int, function: int) -> Line:
        """That of a dataclass has no source, so the class stands in for it. Its line is known from 3.13 on."""
        objects, body = self._objects, self._layout.object_size  # A function's globals, and an int's length.
        file, line = objects.look_up(objects.word(function + body), "__file__"), self._member(kind, "__firstlineno__")
        number = line and int.from_bytes(self._memory.read(line + body + 8, 4), "little")
        return Line(f"{self._name(kind)}.__hash__", printable(objects.text(file)) if file else "<string>", number)

    def _name(self, kind: int) -> str:
        name = self._objects.class_name(kind)
        if self._flags(kind) & _HEAP_TYPE and "." not in name:
            with contextlib.suppress(Unreadable):
                module = self._objects.text(self._member(kind, "__module__"))
                name = name if module in ("__main__", "__mp_main__", "builtins") else f"{module}.{name}"
        return printable(name)

    def _lineage(self, kind: int) -> list[int]:
        mro = self._objects.word(kind + self._layout.type_mro)
        return self._objects.words(mro + self._layout.tuple_items, min(self._objects.length(mro), _MOST_BASES))

    def _member(self, kind: int, name: str) -> int:
        return self._objects.look_up(self._objects.word(kind + self._layout.type_dict), name)

    def _type_of(self, address: int) -> int:
        return self._objects.word(address + self._layout.object_type)

    def _flags(self, kind: int) -> int:
        return self._objects.word(kind + self._layout.type_flags)
