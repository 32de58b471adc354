"""The functions and statements of a file, as things to slow down, speed up or count, and how users name them."""

import ast
import os
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .naming import is_named
from .rewriting import FUNCTIONS, Site, site_of

_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_AWAITS = (ast.Await, ast.AsyncFor, ast.AsyncWith)
_MAY_LAST = (ast.Call, ast.Await, ast.comprehension)
_NOT_WORK = (ast.ClassDef, ast.Import, ast.ImportFrom)
#: CPython allows twenty nested blocks, and each bracket takes up to three of them.
_DEEPEST = 5
_STANDARD, _OURS = (os.path.realpath(f"{file}/{up}") + "/" for file, up in [(os.__file__, ".."), (__file__, "../..")])


class Place(NamedTuple):
    file: str
    line: int
    end_line: int
    is_function: bool
    #: The qualified name of the function that it is, or is in.
    function: str
    #: That of its first decorator, if it has any.
    first_line: int = 0
    is_loop: bool = False
    awaits: bool = False
    yields: bool = False
    #: Whether it is bracketed when all of the user's code is.
    ready: bool = False

    @property
    def site(self) -> Site:
        return Site(*self[:4])

    @property
    def number(self) -> int:
        """The same in every process, never 0, and small enough for CPython's quickest comparison."""
        return zlib.crc32(ascii(self[:4]).encode()) >> 3 | 1 << 29

    def holds(self, function: str, line: int) -> bool:
        """Before 3.12, a comprehension has a frame of its own. That is inside the frame that this accepts."""
        return function == self.function and self.line <= line <= self.end_line


class Wishes(NamedTuple):
    """What to bracket. With neither targets nor a place, all of the user's own code is made ready to be a target."""

    #: As the user names them.
    targets: Sequence[str] = ()
    progress: Sequence[str] = ()
    #: A target that an earlier run has found.
    place: Sequence[Any] = ()

    def everywhere_in(self, file: str) -> bool:
        return not (self.targets or self.place) and is_own(file)

    def reach(self, file: str) -> bool:
        names = (*self.targets, *self.progress)
        return self.everywhere_in(file) or file in self.place[:1] or any(may_lie_in(name, file) for name in names)


def places_in(file: str) -> list[Place]:
    """Outer ones first. There are none in a file that is missing, or that this Python cannot parse."""
    try:
        with open(file, "rb") as source:  # noqa: PTH123
            return list(_places(ast.parse(source.read()), os.path.realpath(file), "<module>", "", 0))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return []


def is_own(file: str) -> bool:
    return not (file.startswith((_STANDARD, _OURS)) or "/site-packages/" in file or "/dist-packages/" in file)


def split_name(name: str) -> tuple[str, int]:
    """The file and line of FILE:LINE. For a function's name, the line is 0."""
    file, _, line = name.rpartition(":")
    return (file, int(line)) if file and line.isdecimal() else (name, 0)


def may_lie_in(name: str, file: str) -> bool:
    """A library's function must be named with its module, or every file would have to be compiled anew."""
    path, line = split_name(name)
    if line:
        return file == path or file.endswith(f"/{path}")
    modules = [name[:place] for place, mark in enumerate(name) if mark in ".:"]
    return is_own(file) or any(is_named(f"{module}:_", "_", file) for module in modules)


def named(name: str, places: list[Place]) -> list[Place]:
    """The functions of that name, or the innermost statement on that line."""
    _, line = split_name(name)
    if line:
        around = [place for place in places if place.line <= line <= place.end_line]
        starting = [place for place in around if place.line == line]
        return starting[:1] or [place for place in around[-1:] if not _has_inner(place, places)]
    return [place for place in places if place.is_function and is_named(name, place.function, place.file)]


def _has_inner(outer: Place, places: list[Place]) -> bool:
    return any(outer.line < place.line <= outer.end_line for place in places)


def _places(parent: ast.AST, file: str, function: str, prefix: str, depth: int) -> Iterator[Place]:
    sharing: dict[Site, list[ast.stmt]] = {}
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt):
            sharing.setdefault(site_of(file, node), []).append(node)
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, FUNCTIONS):
            # A compiler of bytecode, such as Numba's, would refuse a bracket.
            start = _DEEPEST * any("jit" in ast.unparse(decorator) for decorator in node.decorator_list)
            yield _place([node], file, prefix + node.name, not start)
            yield from _places(node, file, prefix + node.name, f"{prefix}{node.name}.<locals>.", start)
        elif isinstance(node, ast.ClassDef):
            yield from _places(node, file, prefix + node.name, f"{prefix}{node.name}.", _DEEPEST)
        elif isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case):
            if isinstance(node, ast.stmt) and not isinstance(node, _NOT_WORK):
                yield _place(sharing[site_of(file, node)], file, function, depth < _DEEPEST)
            yield from _places(node, file, function, prefix, depth + (not isinstance(node, ast.If)))


def _place(statements: list[ast.stmt], file: str, function: str, shallow: bool) -> Place:
    """There are several `statements` only where semicolons join them."""
    node = statements[0]
    inner, is_loop = [n for statement in statements for n in _in_scope(statement)], isinstance(node, _LOOPS)
    plain = not hasattr(node, "body") and not isinstance(node, ast.Match)
    may_last = is_loop or isinstance(node, FUNCTIONS) or (plain and any(isinstance(n, _MAY_LAST) for n in inner))
    awaits = any(isinstance(n, _AWAITS) or (isinstance(n, ast.comprehension) and n.is_async) for n in inner)
    yields = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in inner)
    first_line = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
    return Place(*site_of(file, node), function, first_line, is_loop, awaits, yields, shallow and may_last)


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    waiting = [node]
    while waiting:
        yield (inner := waiting.pop())
        if inner is node or not isinstance(inner, (*FUNCTIONS, ast.Lambda, ast.ClassDef)):
            waiting += ast.iter_child_nodes(inner)
