"""The line is the one that the interpreter would report."""

import pytest
from harness import interpreter


def test_neighbouring_sleeps_keep_their_own_lines(lab, python):
    recording = lab.profile(
        """
        import time, work
        def naps():
            a = time.perf_counter(); time.sleep(0.1)

            # A comment.
            b = time.perf_counter(); time.sleep(0.2)
            c = time.perf_counter(); time.sleep(0.3); d = time.perf_counter()
            return {3: b - a, 6: c - b, 7: d - c}
        work.tell(naps())
        """,
        python=python,
    )
    rows = [row for row in recording.report("--by", "line")["rows"] if row["function"] == "naps"]
    assert {row["line"] for row in rows} <= {2, 3, 6, 7, 8}
    truth = {int(line): seconds for line, seconds in recording.told.items()}
    recording.assert_matches(truth, {row["line"]: row["self"] for row in rows})
    callers = {stack[-2] for stack, _ in recording.folded() if stack[-1].startswith("naps")}
    assert callers == {f"<module> ({lab.folder}/app.py:9)"}


def test_awkward_layouts_agree_with_the_interpreter(lab, python):
    gap = "\n" * 300
    recording = lab.profile(
        f"""
        import sys, time, work
        lines = set()
        def hot():
            lines.add(sys._getframe(1).f_lineno)
            work.spin(0.1)
        def awkward(
            first,
            second,
        ):
            hot()
            max(
                first,
                hot() or 0,
                second,
            )
            for _ in range(2):{gap}
                hot()
        awkward(1, 2)
        work.tell(sorted(lines))
        """,
        python=python,
    )
    rows = recording.report("--by", "line", "--focus", "^spin$")["rows"]
    assert sorted(row["line"] for row in rows if row["function"] == "awkward") == recording.told == [10, 13, 317]


def test_a_finding_points_at_the_part_of_the_line_that_ran(lab, python):
    recording = lab.profile("import time\nx = [time.sleep(0.01), time.sleep(0.4), 3]\n", python=python)
    finding = recording.report()["findings"][0]
    assert finding["source"][finding["column"] : finding["end_column"]] == "time.sleep(0.4)"


@pytest.mark.timed
def test_free_threads_that_start_late_get_valid_lines(lab):
    recording = lab.profile(
        """
        import threading, time
        def count():
            end = time.monotonic() + 0.1
            while time.monotonic() < end:
                pass
        def worker(delay):
            time.sleep(delay)
            count()
        threads = [threading.Thread(target=worker, args=[index and 0.2 + index / 50]) for index in range(40)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        """,
        python=interpreter("3.14t"),
    )
    lines = {row["line"] for row in recording.report("--by", "line")["rows"] if row["function"] == "count"}
    assert 4 in lines
    assert lines <= {2, 3, 4, 5}
    assert len(recording.report("--by", "thread", "--focus", "^count$")["rows"]) == 40
    trust = recording.report()["trust"]
    assert trust["unread"] < 0.01 * trust["samples"]
