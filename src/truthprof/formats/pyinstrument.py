"""pyinstrument's JSON: a call tree of functions, by wall clock."""

import msgspec

from truthprof.formats.draft import Draft, Metric
from truthprof.formats.source import Source
from truthprof.model.profile import Frame, Profile
from truthprof.model.stacks import NO_STACK, Tree

NAME = "pyinstrument"


class _Node(msgspec.Struct):
    function: str
    time: float
    file_path: str | None = None
    line_no: int | None = None
    class_name: str | None = None
    children: "list[_Node]" = []


class _File(msgspec.Struct):
    duration: float
    root_frame: _Node | None


def recognises(source: Source) -> bool:
    return "root_frame" in source.json_keys


def read(source: Source) -> Profile:
    file, draft, tree = source.json(_File), Draft(source, NAME), Tree()
    draft.elapsed = file.duration
    stacks, seconds = [], []
    waiting = [(NO_STACK, file.root_frame)] if file.root_frame else []
    while waiting:
        stack, node = waiting.pop()
        if node.function != "[self]":
            name, line = ".".join(filter(None, [node.class_name, node.function])), max(node.line_no or 0, 0)
            stack = tree.child(stack, draft.frames[Frame(name, node.file_path or "", "", line, line)])
        stacks.append(stack)
        # Times are rounded, so children can add up to a little more than their parent.
        seconds.append(max(node.time - sum(child.time for child in node.children), min(node.time, 0)))
        waiting += [(stack, child) for child in node.children]
    return draft.finish(tree.stacks(), stacks, {"wall": Metric("seconds", seconds)})
