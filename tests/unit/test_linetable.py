import json

from hypothesis import given
from hypothesis import strategies as st

from truthprof.target.linetable import position_of

POSITIONS = """
    import argparse, json, types
    def walk(code):
        yield code.co_linetable.hex(), code.co_firstlineno, list(code.co_positions())
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from walk(constant)
    print(json.dumps(list(walk(compile(open(argparse.__file__).read(), "", "exec")))))
"""


def test_every_instruction_of_a_large_module_agrees_with_the_interpreter(lab, python):
    compared = 0
    for table, first_line, positions in json.loads(lab.call(python, lab.write(POSITIONS)).stdout):
        for index, expected in enumerate(positions):
            if expected[0]:
                position = position_of(bytes.fromhex(table), first_line, index)
                assert position == tuple(-1 if number is None else number for number in expected)
                compared += 1
    assert compared > 10_000


@given(st.binary(), st.integers(0, 1000))
def test_garbage_still_gives_a_real_line(table, instruction):
    assert position_of(table, 1, instruction).line > 0
