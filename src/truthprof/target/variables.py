"""Values in a frame: a thread's name, and local variables for those who ask for them."""

import contextlib
import re
import struct

from truthprof.target.code import TAG_BITS
from truthprof.target.memory import Unreadable
from truthprof.target.objects import Objects
from truthprof.target.stack import Activation, StackReader

_ADDRESS = re.compile(r" at 0x[0-9a-f]+>")
_CELL_OR_FREE = 0xC0
_MAX_LOCALS = 1000
_MAX_ITEMS = 6
_MAX_CHARACTERS = 80
_MAX_DIGITS = 8
_MAX_NESTING = 2


def thread_name(objects: Objects, reader: StackReader) -> str | None:
    """The name of a threading.Thread, which is the `self` of the frame at the root of its stack."""
    if any(site and site[0] == "Thread._bootstrap" for site in reader.sites[:4]):
        with contextlib.suppress(Unreadable, StopIteration):
            frame = next(frame for frame in reversed([*reader.activations()]) if frame.function == "Thread._bootstrap")
            thread = objects.word(frame.address + objects.layout.frame_locals) & ~TAG_BITS
            return objects.text(objects.attribute(thread, "_name"))
    return None


def describe_call(objects: Objects, frame: Activation) -> str:
    """With the values that its arguments have now. Addresses are left out, so that like calls look alike."""
    arguments = local_variables(objects, frame, frame.code.argument_count)
    return _ADDRESS.sub(">", f"{frame.function}({', '.join(map('='.join, arguments.items()))})")


def local_variables(objects: Objects, activation: Activation, most: int = _MAX_LOCALS) -> dict[str, str]:
    """A short description of each bound local."""
    layout, described = objects.layout, {}
    with contextlib.suppress(Unreadable):
        frame, code = activation.address, activation.code.address
        kinds = objects.bytes_value(objects.word(code + layout.code_local_kinds))[:most]
        names = objects.words(objects.word(code + layout.code_local_names) + layout.tuple_items, len(kinds))
        for name, kind, reference in zip(
            names, kinds, objects.words(frame + layout.frame_locals, len(kinds)), strict=True
        ):
            value = reference & ~TAG_BITS
            if value and kind & _CELL_OR_FREE and objects.type_name(value) == "cell":
                value = objects.word(value + layout.object_size)
            if value:
                described[objects.text(name)] = _describe(objects, value, _MAX_NESTING)
    return described


def _describe(objects: Objects, address: int, nesting: int) -> str:
    # A number keeps its value where a container keeps its length.
    body = address + objects.layout.object_size
    try:
        match kind := objects.type_name(address):
            case "NoneType":
                return "None"
            case "bool":
                return repr(bool(_integer(objects, body)))
            case "int":
                number = _integer(objects, body)
                return "<large int>" if number is None else repr(number)
            case "float":
                return repr(struct.unpack("d", objects.memory.read(body, 8))[0])
            case "str":
                return _shortened(objects.text(address), objects.length(address))
            case "bytes":
                length = objects.length(address)
                start = objects.memory.read(address + objects.layout.bytes_data, min(length, _MAX_CHARACTERS))
                return _shortened(start, length)
            case "tuple" | "list" | "dict":
                return _container(objects, address, kind, nesting)
            case _:
                return f"<{kind} at {address:#x}>"
    except Unreadable:
        return "<unread>"


def _shortened(value: str | bytes, length: int) -> str:
    return repr(value[:_MAX_CHARACTERS]) + ("..." if length > _MAX_CHARACTERS else "")


def _integer(objects: Objects, body: int) -> int | None:
    tag = int.from_bytes(objects.memory.read(body, 8), "little", signed=True)
    count, negative = (abs(tag), tag < 0) if objects.layout.minor == 11 else (tag >> 3, tag & 3 == 2)
    if count > _MAX_DIGITS:
        return None
    digits = memoryview(objects.memory.read(body + 8, 4 * count)).cast("I")
    return sum(digit << 30 * place for place, digit in enumerate(digits)) * (-1 if negative else 1)


def _container(objects: Objects, address: int, kind: str, nesting: int) -> str:
    layout, length = objects.layout, objects.length(address)
    shown = min(length, _MAX_ITEMS) if nesting else 0

    def item(at: int) -> str:
        return _describe(objects, at, nesting - 1)

    if not shown:
        parts = []
    elif kind == "dict":
        parts = [f"{item(key)}: {item(value)}" for key, value in objects.dict_items(address, shown)]
    else:
        start = address + layout.tuple_items if kind == "tuple" else objects.word(address + layout.list_items)
        parts = [item(at) for at in objects.words(start, shown)]
    if len(parts) < length:
        parts.append(f"... {length} items")
    opening, closing = {"tuple": ("(", ",)" if length == 1 else ")"), "list": "[]", "dict": "{}"}[kind]
    return opening + ", ".join(parts) + closing
