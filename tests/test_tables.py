"""`run --tables`: dicts and sets, their waste, and bad hash functions."""

import io
import os
import sys
from pathlib import Path

import pytest
from harness import VERSIONS, eventually, finish, interpreter, need

from truthprof.formats.tprof.blocks import read_blocks
from truthprof.record.table_census import Census
from truthprof.target.locate import find_runtime

KEYS = """
    class Key:
        compared = 0
        def __init__(self, n): self.n = n
        def __eq__(self, other):
            Key.compared += 1
            return self.n == other.n
        def __hash__(self): return hash((self.n,))
    class Few(Key):
        def __hash__(self): return self.n % 40
    class Shifted(Key):
        def __hash__(self): return self.n << 20
"""


def tables_of(recording):
    return recording.report()["tables"]


def by_key_type(rows):
    return {row["key_type"]: row for row in rows}


def assert_covers(estimate, truth):
    """At five standard errors, where the interval has two."""
    value = estimate["value"]
    assert value - 2.5 * (value - estimate["low"]) - 1e-6 <= truth <= value + 2.5 * (estimate["high"] - value) + 1e-6


@pytest.mark.parametrize("version", VERSIONS)
def test_tables_that_live_only_in_main_are_measured_and_only_bad_hashes_are_named(lab, version):
    source = """
    import collections, datetime, enum, json, os, random, sys
    class Mine(dict): pass
    class Bag(frozenset): pass
    class Plain: pass
    class ById:
        def __hash__(self): return id(self)
    def main():
        few, shifted = {Few(n): n for n in range(800)}, {Shifted(n) for n in range(2000)}
        pairs = frozenset((1, Few(n)) for n in range(400))
        emptied = dict.fromkeys(range(30_000))
        for n in range(30_000): del emptied[n]
        sized = {
            "dict: int": dict.fromkeys(range(50_000)), "dict: str": dict.fromkeys(map(str, range(9000))),
            "dict: [no keys]": emptied, "set: float": set(map(float, range(9000))),
            "Mine: int": Mine.fromkeys(range(9000)), "Bag: int": Bag(range(9000)),
            "collections.OrderedDict: int": collections.OrderedDict.fromkeys(range(9000)),
            "collections.defaultdict: bytes": collections.defaultdict(int, {b"%d" % n: 0 for n in range(9000)}),
        }
        if sys.version_info >= (3, 15): sized["frozendict: int"] = frozendict.fromkeys(range(9000))
        some = range(500)
        healthy = [kind(keys) for kind in (set, dict.fromkeys) for keys in [
            *([n << shift for n in some] for shift in (0, 3, 12, 32, 48)), [n * 1000 - 9000 for n in some],
            [random.getrandbits(70) for n in some], [n / 1024 for n in some], [Key(n) for n in some],
            [(n % 8 - 4, n // 8 % 8 - 4, n // 64 - 4) for n in some], [Plain() for n in some], [ById() for n in some],
            list(enum.Enum("Colour", [f"c{n}" for n in range(60)])), [datetime.date.fromordinal(n + 1) for n in some],
        ]]
        Key.compared = 0
        assert all(Few(n) in few for n in range(800))
        sizes = {name: sys.getsizeof(table) for name, table in sized.items()}
        print(json.dumps({"sizes": sizes, "equals": Key.compared / 800 - 1, "empty": sys.getsizeof({})}))
        Key.__eq__ = Key.__hash__ = lambda *keys: os._exit(9)
        Few.n = property(Key.__hash__)
        sys.exit()
    main()
    """
    recording = lab.profile(KEYS + source, "--tables", python=interpreter(version))
    tables, told = tables_of(recording), recording.told
    largest = {f"{row['table_type']}: {row['key_type']}": row for row in reversed(tables["largest"])}
    assert {name: largest[name]["size"]["value"] for name in told["sizes"]} == told["sizes"]
    assert largest["dict: [no keys]"]["waste"]["value"] == told["sizes"]["dict: [no keys]"] - told["empty"]
    assert (largest["dict: int"]["waste"]["value"], largest["dict: int"]["probes"]["value"]) == (0, 1)

    bad = by_key_type(tables["bad_hashes"])
    assert set(bad) == {"Few", "Shifted", "tuple of Few"}
    assert bad["Few"]["hash"] == {"function": "Few.__hash__", "file": str(lab.folder / "app.py"), "line": 9}
    assert bad["tuple of Few"]["hash"] == bad["Few"]["hash"]
    assert_covers(bad["Few"]["equals"], told["equals"])
    assert int(bad["Shifted"]["stuck_bits"], 16) & 0x1FFFFF == 0xFFFFF
    assert "app.py:9  Few.__hash__  800 keys of Few" in " ".join(recording.done.stderr.split("\n"))


def test_many_small_tables_are_estimated_and_hide_neither_a_large_nor_a_bad_one(lab):
    source = """
    import json, sys
    class Point:
        def __init__(self): self.x = self.y = 0
    class Name(str): pass
    sets = [set(map(float, range(n % 60))) for n in range(1, 20_000) if n % 60]
    large = dict.fromkeys(complex(n, 1) for n in range(30_000))
    dicts = [{name: "ITS-VALUE".lower()} for name in [Name("ITS-KEY".lower())] * 150_000]
    rare = {Few(n) for n in range(300)}
    split = [vars(Point()) for n in range(100_000)]
    del dicts[::2]
    groups = {"float": sets, "Name": dicts, "complex": [large], "str": split}
    print(json.dumps({name: [len(tables), sum(map(sys.getsizeof, tables))] for name, tables in groups.items()}))
    """
    recording = lab.profile(KEYS + source, "--tables")
    told, found = recording.told, by_key_type(tables_of(recording)["key_types"])
    assert [row["key_type"] for row in tables_of(recording)["bad_hashes"]] == ["Few"]
    assert_covers(found["float"]["tables"], told["float"][0])
    assert_covers(found["float"]["size"], told["float"][1])
    assert found["float"]["size"]["high"] < 1.5 * found["float"]["size"]["value"]
    assert found["complex"]["size"]["value"] == told["complex"][1]
    assert_covers(found["str"]["size"], told["str"][1] + 1e6)  # With about that much of the interpreter's own.
    rows = recording.report("--metric", "table-bytes", "--by", "label")["rows"]
    labelled = {row["value"]: row["inclusive"] for row in rows if row.get("key") == "key-type"}
    assert labelled == pytest.approx({name: row["size"]["value"] for name, row in found.items()})
    written = repr(list(read_blocks(io.BytesIO(lab.out.read_bytes()), lab.out, False)))
    assert "Name" in written and "its-key" not in written and "its-value" not in written


@pytest.mark.parametrize("version", ["3.11", "3.14t"])
def test_workers_are_looked_at_and_what_they_inherit_is_not_counted_again(lab, version):
    source = """
    import json, multiprocessing, os, sys
    def job():
        mine = {Few(n) for n in range(300)}
    if __name__ == "__main__":
        inherited = dict.fromkeys(complex(n, 1) for n in range(20_000))
        for _ in range(2):
            if not os.fork():
                touched, own = inherited, dict.fromkeys(map(float, range(20_000)))
                os._exit(0)
            os.wait()
        for method in "fork", "spawn":
            worker = multiprocessing.get_context(method).Process(target=job)
            worker.start()
            worker.join()
        print(json.dumps(sys.getsizeof(inherited)))
    """
    recording = lab.profile(KEYS + source, "--tables", python=interpreter(version))
    tables = tables_of(recording)
    assert by_key_type(tables["key_types"])["complex"]["size"]["value"] == recording.told
    assert len({row["pid"] for row in tables["largest"] if row["key_type"] == "float"}) == 2
    assert [(row["key_type"], row["entries"]["value"]) for row in tables["bad_hashes"]] == [("Few", 600)]


def test_the_main_of_a_package_and_of_a_coroutine_are_found(lab):
    source = """
    import asyncio
    async def serve():
        'Kept.'
        await asyncio.sleep(0)
        table = {Few(n) for n in range(200)}
        await asyncio.sleep(0)
    def main():
        asyncio.run(serve())
        table = {Shifted(n) for n in range(200)}
        print(serve.__doc__)
    """
    lab.write(KEYS + source, "tool/cli.py")
    lab.write("from .cli import main\nmain()", "tool/__main__.py")
    recording = lab.recorded(lab.truthprof("run", "--tables", "-o", lab.out, "--", sys.executable, "-m", "tool"))
    assert set(by_key_type(tables_of(recording)["bad_hashes"])) == {"tool.cli.Few", "tool.cli.Shifted"}
    assert recording.done.stdout == "Kept.\n"


def test_tables_are_read_from_outside_while_they_change(lab):
    source = """
    import itertools
    table, changing = {Few(n): n for n in range(400)}, {}
    print("ready", flush=True)
    for n in itertools.count():
        changing[float(n)] = {str(n)}
        changing.pop(n - 5000, None)
    """
    pid = lab.target(KEYS + source).pid
    census = Census(pid, find_runtime(pid), lambda pid, address: None)
    for _ in range(5):
        census.look(lambda: None)
    kept = census.kept()
    assert [(table.key_type.name, table.entries) for table in kept if table.has_bad_hashes] == [("Few", 400)]
    assert not census.is_over()


def test_a_lucky_estimate_does_not_displace_a_look_that_saw_more(lab):
    """Among so many of its size, the table is at first found by chance, and then stands for several."""
    source = """
    import work
    crowd = [dict.fromkeys(range(24)) for _ in range(1500)]
    table = crowd[750]
    table.clear()
    for size in 250, 300:
        table.update((Few(n), n) for n in range(size))
        work.ready(); work.wait_for_test()
    """
    target = lab.target(KEYS + source)
    census = Census(target.pid, find_runtime(target.pid), lambda pid, address: None)
    eventually(lambda: census.look(lambda: None) or any(seen.table.has_bad_hashes for seen in census.fullest.tables))
    print(file=target.stdin, flush=True)
    target.stdout.readline()
    census.look(lambda: None)
    assert [(table.entries, table.chance) for table in census.kept() if table.at_worst] == [(300, 1)]


def test_no_look_is_taken_at_real_time_priority(lab):
    """It would stop the program, and the sampler too, for as long as it lasts."""
    need(lab.call("chrt", "--fifo", "1", "true").returncode == 0, "real-time scheduling")
    source = """
    import truthprof, work
    tables = [{n: n} for n in range(300_000)]
    with (block := truthprof.profile(tables=True)):
        work.ready(); work.tell(block.recorder); work.spin(99)
    """
    recorder = int(lab.target(source).stdout.readline())

    def looking():
        tasks = {int(task.name): task for task in Path(f"/proc/{recorder}/task").iterdir()}
        read = {tid: int((task / "io").read_text().split()[1]) for tid, task in tasks.items() if tid != recorder}
        return [tid for tid in read if read[tid] > 30e6]

    assert [os.sched_getscheduler(tid) for tid in eventually(looking)] == [os.SCHED_OTHER]


def test_a_program_that_is_killed_has_been_looked_at(lab):
    """It ends once the recorder has read its memory several times over, which no single look does."""
    source = """
    import os, signal, sys
    from pathlib import Path
    def read_by(pid): return int(Path(f"/proc/{pid}/io").read_text().split()[1])
    table, recorder = {Few(n): n for n in range(400)}, int(sys.stdin.readline())
    enough = read_by(recorder) + 3 * 4096 * int(Path("/proc/self/statm").read_text().split()[1])
    while read_by(recorder) < enough: pass
    os.kill(os.getpid(), signal.SIGKILL)
    """
    recorder = lab.start(*lab.run_command(KEYS + source, "--tables"))
    assert "Few.__hash__" in finish(recorder, f"{recorder.pid}\n").stderr


def test_large_tables_agree_with_the_heap_sampler_and_have_their_creating_line(lab):
    source = """
    import sys; numbers = [*range(200_000)]
    mapping = dict.fromkeys(numbers)
    members = set(mapping)
    print([sys.getsizeof(mapping), sys.getsizeof(members)])
    """
    recording = lab.profile(source, "--tables", "--heap", "--heap-mean", "128KiB")
    for metric in "live", "table-bytes":
        rows = recording.report("--metric", metric, "--by", "line")["rows"]
        by_line = {row["line"]: row["self"] for row in rows if row["file"].endswith("app.py")}
        # Blocks of 60 times the mean are always sampled. A smaller one that the line made may be sampled too.
        assert [by_line[2], by_line[3]] == pytest.approx(recording.told, abs=300_000), metric
    made = {
        row["line"]: row["size"]["value"] for row in tables_of(recording)["lines"] if row["file"].endswith("app.py")
    }
    assert [made[2], made[3]] == recording.told
    assert "app.py:2  dict: int" in recording.done.stderr


def test_the_program_notices_nothing(lab):
    source = """
    import os, pickle, signal, sys, threading
    class Loud:
        def __del__(self): print("freed")
    def main():
        loud = [Loud() for _ in range(1)]
        return len(loud)
    def fail():
        for n in range(2): pass
        raise KeyError(n)
    main()
    print(sys.argv, sys.path, __file__, sys.dont_write_bytecode, pickle.loads(pickle.dumps(os._exit)) is os._exit)
    print(len(os.listdir("/proc/self/task")), os.listdir("/proc/self/fd"), sys.getprofile(), sys.gettrace())
    print([line for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigBlk", "SigIgn"))])
    fail()
    """
    plain, done = lab.call(sys.executable, lab.write(source)), lab.call(*lab.run_command(source, "--tables"))
    assert (done.returncode, done.stdout) == (plain.returncode, plain.stdout)
    assert "KeyError: 1" in plain.stderr and done.stderr.startswith(plain.stderr)
