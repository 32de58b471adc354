import ast

import pytest

from truthprof.probe.places import named, places_in
from truthprof.probe.rewriting import Bracket, rewrite


@pytest.mark.parametrize("line", ["seen(1); seen(2)", "import os; seen(1); seen(2)", "if seen: seen(1); seen(2)"])
def test_a_line_stands_for_all_of_its_statements(tmp_path, line):
    file = tmp_path / "app.py"
    file.write_text(f"seen(0)\n{line}\nseen(3)\n")
    [place] = named("app.py:2", places_in(file))
    tree, seen = ast.parse(file.read_text()), []
    rewrite(tree, [Bracket(place.site, "seen('before')", "seen('after')")])
    exec(compile(tree, file, "exec"), {"seen": seen.append})
    assert seen == [0, "before", 1, 2, "after", 3]


def test_a_line_awaits_if_any_of_its_statements_does(tmp_path):
    file = tmp_path / "app.py"
    file.write_text("async def main():\n    n = 1; await work(n)\n")
    [place] = named("app.py:2", places_in(file))
    assert (place.awaits, place.ready) == (True, True)
