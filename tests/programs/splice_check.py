"""Wires every function in some modules. With the wires taken out again, `dis` must find each one as it was."""

import dis
import importlib.util
import sys
import types
from bisect import bisect_left

from truthprof.probe.splicing import Wire, spliced

SKIPPED = {"EXTENDED_ARG"}


def outline(code):
    """Its instructions but for those of wires, and its handlers, with places counted in those instructions."""
    kept, skip = [], 0
    for instruction in dis.get_instructions(code):
        if instruction.opname not in SKIPPED:
            skip = skip or 4 * (type(instruction.argval) is Wire)
            kept += [] if skip else [instruction]
            skip -= bool(skip)
    offsets = [instruction.offset for instruction in kept]
    handlers = {
        at: (bisect_left(offsets, entry.target), entry.depth, entry.lasti)
        for entry in dis.Bytecode(code).exception_entries
        for at in range(bisect_left(offsets, entry.start), bisect_left(offsets, entry.end))
    }
    return [
        (one.opname, bisect_left(offsets, one.argval) if one.opcode in dis.hasjrel else argument(one), one.positions)
        for one in kept
    ], handlers


def argument(instruction):
    return None if instruction.opname in ("RESUME", "YIELD_VALUE") else instruction.arg


def check(code):
    checked = sum(check(inner) for inner in code.co_consts if isinstance(inner, types.CodeType))
    wire, (instructions, handlers) = Wire("", ("", "", 0), bool), outline(code)
    assert outline(spliced(code, code.co_consts, (wire, wire, None))) == (instructions, handlers), code
    timed, all_handlers = outline(spliced(code, code.co_consts, (wire, None, wire)))
    assert timed[:-1] == instructions and timed[-1][0] == "RERAISE", code
    assert handlers.items() <= all_handlers.items(), code
    assert {all_handlers[at] for at in all_handlers.keys() - handlers.keys()} <= {(len(instructions), 0, True)}, code
    return checked + 1


def stretched(lines):
    """A loop whose jumps are just short of needing a prefix, or just past it."""
    body = "".join(f"        if x == {number}.5: yield {number}\n" for number in range(lines))
    return f"def f(xs):\n    for x in xs:\n        if x: return 1\n{body}"


if __name__ == "__main__":
    codes = [importlib.util.find_spec(name).loader.get_code(name) for name in sys.argv[1:]]
    codes += [compile(stretched(lines), "<long>", "exec") for lines in [*range(10, 26), 300]]
    print(sum(map(check, codes)))
