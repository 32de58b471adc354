"""Why threads wait: states, system calls and arguments; the collector; resident memory."""

import re
import shutil

import pytest
from harness import Recording, interpreter, need

from truthprof.target.syscalls import CALLS

WAITS = """
import fcntl, os, queue, select, socket, subprocess, threading, time

server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
os.mkfifo("fifo")
os.mkfifo("unopened")
locked = open("lockfile", "w")
fcntl.flock(locked, fcntl.LOCK_EX)

def connected(timeout):
    client = socket.create_connection(server.getsockname(), timeout)
    kept.append(server.accept())
    return client

def reads(): os.read(os.open("fifo", os.O_RDWR), 1)
def opens(): open("unopened")
def receives(client): client.recv(1)
def polls(client): client.recv(1)
def flocks(): fcntl.flock(open("lockfile"), fcntl.LOCK_EX)
def gets(): queue.Queue().get()
def awaits_event(): threading.Event().wait()
def selects_nothing(): select.select([], [], [], 100)
def recv(): time.sleep(100)  # Its name says nothing.

kept = []
jobs = [[reads], [opens], [receives, connected(None)], [polls, connected(100)], [flocks], [gets], [awaits_event], [selects_nothing], [recv]]
for function, *arguments in jobs:
    threading.Thread(target=function, args=arguments, daemon=True).start()
def waits_for_child(): subprocess.call(["sleep", "0.5"])
waits_for_child()
"""  # noqa: E501


def commonest(recording, by, function):
    return recording.report("--by", by, "--focus", f"^{function}$")["rows"][0]["function"]


def test_each_wait_has_its_state_its_call_and_its_object(lab, capture):
    recording = lab.profile(WAITS, *capture)
    peer, io = f"127.0.0.1:{recording.done.stdout.strip()}", "waiting for disk or network"
    expected = {
        "reads": (io, f"read {lab.folder}/fifo"),
        "opens": (io, "openat unopened"),
        "receives": (io, f"recvfrom {peer}"),
        "polls": (io, f"p?poll {peer}"),
        "flocks": ("waiting for a lock", f"flock {lab.folder}/lockfile"),
        "gets": ("sleeping", "futex"),
        "awaits_event": ("sleeping", "futex"),
        "selects_nothing": ("sleeping", "p?select6?"),
        "recv": ("sleeping", "clock_nanosleep"),
        "waits_for_child": ("sleeping", "wait4 child sleep"),
    }
    for function, (state, call) in expected.items():
        assert commonest(recording, "state", function) == state
        assert re.fullmatch(call, commonest(recording, "syscall", function))
    assert recording.seconds("--label", "thread-state=waiting for a lock").keys() & expected.keys() == {"flocks"}
    recording.output("export", "-o", exported := lab.folder / "out.pprof")
    assert Recording(exported).seconds("--by", "state") == pytest.approx(recording.seconds("--by", "state"), abs=1e-6)
    assert re.search(r"in read of +\S+/fifo", recording.output("report", "--focus", "^reads$"))


@pytest.mark.parametrize(("compiler", "column"), [("x86_64-linux-gnu-gcc", 0), ("aarch64-linux-gnu-gcc", 1)])
def test_the_numbers_of_the_calls_are_the_kernels(lab, compiler, column):
    need(shutil.which(compiler), compiler)
    numbers = {
        name: pair[column] for calls in CALLS.values() for name, pair in calls.items() if pair[column] is not None
    }
    checks = "".join(f'_Static_assert(__NR_{name} == {number}, "");\n' for name, number in numbers.items())
    done = lab.call(compiler, "-fsyntax-only", lab.write("#include <asm/unistd.h>\n" + checks, "numbers.c"))
    assert done.returncode == 0, done.stderr


@pytest.mark.timed
def test_arguments_are_recorded_only_on_request(lab, python):
    source = """
        import os, time
        class Store:
            def fetch(self, key, *rest, size=0):
                unrelated = os.environ["PATH"]
                time.sleep(size / 10)
        Store().fetch("sm" + os.path.basename("/all"), size=1)
        Store().fetch("large", 5, size=3)
    """
    assert lab.profile(source, python=python).seconds("--by", "args").keys() == {"[no args]"}
    recording = lab.profile(source, "--args", "fetch", python=python)
    assert list(recording.seconds("--by", "args"))[:2] == [
        "Store.fetch(self=<Store>, key='large', size=3, rest=(5,))",
        "Store.fetch(self=<Store>, key='small', size=1, rest=())",
    ]
    assert re.search(r"called as +Store.fetch\(self=<Store>, key='large'", recording.done.stderr)


COLLECTS = """
import gc, hashlib, sys, threading, time, work

def bystander():
    while True:
        hashlib.md5(bytes(200_000)); time.sleep(0.005)

def watch(phase, _):
    work.spent["gc"] += (change := time.perf_counter() * (1 if phase == "stop" else -1))
    work.spent["gc in cheap"] += change * (sys._getframe(1).f_code.co_name != "main")

def cheap():
    return [[[], []] for _ in range(20_000)]

kept = [[number] for number in range(300_000)]
threading.Thread(target=bystander, daemon=True).start()
gc.callbacks.append(watch)
def main():
    for _ in range(15):
        work.timed(cheap)
        gc.collect()
main()
gc.callbacks.clear()
work.tell(work.spent)
"""


@pytest.mark.timed
def test_collection_is_kept_apart_and_charged_to_the_collecting_thread(lab, python):
    recording = lab.profile(COLLECTS, python=python)
    by_function = recording.seconds("--metric", "gc")
    assert by_function["main"] == pytest.approx(recording.told["gc"], abs=recording.slack())
    pauses = recording.told["gc in cheap"]
    recording.assert_matches({"cheap": pauses}, by_function)
    recording.assert_matches({"cheap": recording.told["cheap"] - pauses}, recording.seconds("--ignore", r"^\[gc\]$"))
    assert by_function.get("bystander", 0) < 0.03 * by_function["main"]
    assert recording.seconds()["[gc]"] == pytest.approx(by_function["[gc]"])
    assert re.search(r"\[gc\].*\n.*set off by +app.py:\d+ +gc.collect\(\)", recording.done.stderr)
    row = next(row for row in recording.report("--metric", "gc")["rows"] if row["function"] == "[gc]")
    assert row["low"] < row["inclusive"] < row["high"]  # Its total is an estimate too.


@pytest.mark.parametrize("version", ["3.11", "3.13", "3.15"])
@pytest.mark.timed
def test_a_thread_that_runs_while_a_finalizer_sleeps_is_not_collecting(lab, version):
    source = """
        import gc, threading, time
        class Slow:
            def __del__(self): time.sleep(0.1)
        def spins():
            while True:
                for _ in range(100): pass
        threading.Thread(target=spins, daemon=True).start()
        for _ in range(5):
            slow = Slow(); slow.cycle = slow; del slow
            gc.collect(0)
    """
    assert lab.profile(source, python=interpreter(version)).seconds("--metric", "gc").get("spins", 0) < 0.1


@pytest.mark.timed
def test_native_time_is_told_from_the_interpreters(lab, python):
    source = """
        import hashlib, work
        def hashes(): hashlib.md5(data)
        def interprets(): work.spin(0.005)
        data = bytes(3_000_000)
        work.race(0.6, hashes, interprets)
    """
    recording = lab.profile(source, python=python)
    native, cpu = recording.seconds("--metric", "native"), recording.seconds("--metric", "cpu")
    assert native["hashes"] > 0.9 * cpu["hashes"] and native.get("interprets", 0) == 0
    assert "running native code" in recording.output("report", "--metric", "cpu")


@pytest.mark.timed
def test_the_peak_of_resident_memory_however_brief(lab, visit):
    recording = lab.profile("import time\ntime.sleep(0.1)\nb'x' * 300_000_000\ntime.sleep(0.2)", "--html")
    assert 300e6 < recording.report()["peak_resident"] < 340e6
    assert recording.report("--to", 0.1)["peak_resident"] < 40e6
    assert re.search(r"peak 3\d\d\.\d MB resident", recording.done.stderr)
    assert re.match(r"Resident, up to 3\d\d", visit(lab.out.with_suffix(".html")).inner_text("#resident"))
