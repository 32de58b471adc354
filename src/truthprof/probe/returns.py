"""Chooses the functions of a program's entry files that may hold tables of their own, and brackets their returns."""

import ast
import itertools
import json
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from .instrumenter import instrument
from .rewriting import FUNCTIONS, Bracket, site_of, suspends

_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.comprehension)
_IMPORTS = (ast.Import, ast.ImportFrom)
_MAIN = ("main", "cli")
_numbers = itertools.count()


def bracket_returns(template: str, inherited: Sequence[str]) -> bool:
    """The template takes a number for the function, and its rank. False if none was chosen.

    The rank is 2 for `main`, 1 for any other function that the top level calls, and else 0.
    """
    spawned = any("from multiprocessing." in argument for argument in sys.orig_argv)
    waiting, brackets = list(map(Path, inherited)) if spawned else list(_entry_file()), dict[str, list[Bracket]]()
    for path in waiting:
        if (file := os.path.realpath(path)) not in brackets and (tree := _parsed(path)):
            brackets[file] = list(_brackets(file, tree, template))
            waiting += _homes_of_main(tree, Path(file), waiting[0])
    if not (files := [file for file in brackets if brackets[file]]):
        return False
    plans = json.loads(os.environ["TRUTHPROF_PROBE"])
    os.environ["TRUTHPROF_PROBE"] = json.dumps(plans | {"tables": {"entry_files": files}})
    instrument(files, brackets.__getitem__)
    return True


def _entry_file() -> Iterator[Path]:
    if sys.argv[:1] == ["-m"]:
        module = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
        yield from _source_of(module, "__main__.py", ["", *sys.path])
    elif sys.argv and sys.argv[0] not in ("", "-", "-c"):
        yield Path(sys.argv[0])


def _source_of(module: str, in_package: str, roots: Sequence[str | Path]) -> list[Path]:
    places = (Path(root, *module.split(".")) for root in roots)
    return [path for place in places for path in (place / in_package, Path(f"{place}.py")) if path.is_file()][:1]


def _homes_of_main(tree: ast.Module, file: Path, entry: Path) -> Iterator[Path]:
    """A launcher is little more than `from package.cli import main`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and any(alias.name in _MAIN for alias in node.names):
            beside = "" if sys.argv[0] == "-m" else entry.resolve().parent
            roots = file.parents[node.level - 1 : node.level] if node.level else [beside, *sys.path]
            yield from _source_of(node.module or "", "__init__.py", roots)


def _parsed(path: Path) -> ast.Module | None:
    """Whatever is wrong with a file is the interpreter's to say, and a pipe can be read only once."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if os.path.realpath(path).startswith(("/dev/", "/proc/")) or not path.is_file():
                return None
            tree = ast.parse(path.read_bytes())
            compile(tree, path, "exec", dont_inherit=True)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    return tree


def _brackets(file: str, tree: ast.Module, template: str) -> Iterator[Bracket]:
    """Those that are called from the top level, and those with a loop, beside which a test at the end costs little."""
    called = set(_called_at_top(tree))
    # A decorator may compile the function's bytecode, as numba does, and would choke on ours.
    compiles = any("numba" in ast.dump(node) for node in ast.walk(tree) if isinstance(node, _IMPORTS))
    for function in ast.walk(tree):
        if not isinstance(function, FUNCTIONS):
            continue
        parts, is_main = list(ast.walk(function)), function.name in _MAIN and function in tree.body
        is_outermost = is_main or (function.name in called and function in tree.body)
        has_locals = any(isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store) for part in parts)
        plain = is_main or not (compiles or function.decorator_list)
        if has_locals and plain and (is_outermost or any(isinstance(part, _LOOPS) for part in parts)):
            for site in _ends(function):
                yield Bracket(site_of(file, site), "", template.format(next(_numbers), is_outermost + is_main))


def _ends(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.stmt]:
    """A bracket closes at each suspension. So in a coroutine, only the last statement that has none will do."""
    if not any(map(suspends, function.body)):
        return [function]
    statements = list(function.body[ast.get_docstring(function) is not None :])
    while statements:
        if not isinstance(last := statements.pop(), FUNCTIONS) and not suspends(last):
            return [last]
        if isinstance(last, ast.AsyncWith | ast.With | ast.Try):
            statements += last.body
    return []


def _called_at_top(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        yield node.func.id
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (*FUNCTIONS, ast.Lambda, ast.ClassDef)):
            yield from _called_at_top(child)
