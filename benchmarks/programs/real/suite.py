"""A test suite of 30 tests for each unit of $SIZE."""

import argparse
import ast
import inspect
import os

import pytest

SOURCE = inspect.getsource(argparse.HelpFormatter)


@pytest.mark.parametrize("case", range(int(30 * float(os.environ["SIZE"]))))
def test_code_survives_a_round_trip(case):
    tree = ast.parse(SOURCE)
    assert ast.compare(ast.parse(ast.unparse(tree)), tree)
