"""Puts statements before and after chosen code, in its syntax tree. Every line keeps its number."""

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SUSPENSIONS = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)
_SCOPES = (*FUNCTIONS, ast.Lambda, ast.ClassDef)


class Site(NamedTuple):
    """A function's body or a statement, by the lines of its node. Statements that share a line are one site."""

    file: str
    line: int
    end_line: int
    is_function: bool


class Bracket(NamedTuple):
    """Source code. To stay unseen by a profiler it must use only operators and forward branches: no call or loop."""

    site: Site
    before: str
    #: Runs however the site is left.
    after: str = ""
    #: Whether it spans the site's suspensions, instead of each stretch between them.
    whole: bool = False


def site_of(file: str, node: ast.stmt) -> Site:
    return Site(file, node.lineno, node.end_lineno or node.lineno, isinstance(node, FUNCTIONS))


def rewrite(tree: ast.AST, brackets: Sequence[Bracket]) -> None:
    """In a generator or coroutine, only the stretches between suspensions are bracketed."""
    waiting = {bracket.site[1:]: bracket for bracket in brackets}
    found = []
    for node in ast.walk(tree):
        for block in _blocks(node):
            for site, sharing in groupby(block, lambda statement: site_of("", statement)):
                if bracket := waiting.pop(site[1:], None):
                    found.append((block, list(sharing), bracket))
    for block, statements, bracket in reversed(found):  # Inner sites first.
        if isinstance(first := statements[0], FUNCTIONS):
            start = ast.get_docstring(first, clean=False) is not None
            first.body[start:] = _bracketed(first.body[start:], bracket)
        else:
            place = block.index(first)
            block[place : place + len(statements)] = _bracketed(statements, bracket)


def _bracketed(statements: list[ast.stmt], bracket: Bracket) -> list[ast.stmt]:
    result: list[ast.stmt] = []
    stretch: list[ast.stmt] = []
    for statement in [*statements, None]:
        if statement is not None and (bracket.whole or not suspends(statement)):
            stretch.append(statement)
            continue
        if stretch:
            result += _located(bracket.before, stretch[0])
            if bracket.after:
                stretch = [
                    ast.copy_location(ast.Try(stretch, [], [], _located(bracket.after, stretch[-1])), stretch[0])
                ]
            result += stretch
            stretch = []
        if statement is not None:
            for block in _blocks(statement):
                block[:] = _bracketed(block, bracket)
            result.append(statement)
    return result


def _located(source: str, beside: ast.stmt) -> list[ast.stmt]:
    module = ast.parse(source)
    for node in ast.walk(module):
        if isinstance(node, ast.stmt | ast.expr):
            node.lineno = node.end_lineno = beside.lineno
            node.col_offset = node.end_col_offset = beside.col_offset
    return module.body


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly inside a node, those of its `except` and `case` clauses too."""
    for _, value in ast.iter_fields(node):
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
            yield value
        elif isinstance(value, list) and value and isinstance(value[0], ast.ExceptHandler | ast.match_case):
            yield from (clause.body for clause in value)


def suspends(statement: ast.stmt) -> bool:
    waiting: list[ast.AST] = [statement]
    while waiting:
        node = waiting.pop()
        if isinstance(node, _SUSPENSIONS) or (isinstance(node, ast.comprehension) and node.is_async):
            return True
        if not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)
    return False
