"""Who is to blame for waits for locks and the GIL."""

import json
import re
import socket
import threading
import urllib.request

import pytest
from harness import Recording, eventually, finish, interpreter

from truthprof.target.locate import find_runtime
from truthprof.target.process import PythonProcess

HOLDERS = """
import contextlib, queue, threading, time

@contextlib.contextmanager
def guarded(lock):
    with lock:
        yield

def slow(): time.sleep(0.6)

def plain(lock):
    for _ in [0]:
        try:
            with open("/dev/null"), lock:
                slow()
        finally:
            pass
def reentrant(lock): lock.acquire(); slow(); lock.release()
def condition(lock):
    with threading.Condition(lock): slow()
def generator(lock):
    with guarded(lock): slow()
def semaphore(lock):
    with lock: slow()
def bare(lock): lock.acquire(); slow(); lock.release()

def victim(lock):
    time.sleep(0.03)
    with lock: pass
def bare_victim(lock):
    time.sleep(0.03)
    lock.acquire(); lock.release()
def idler(): queue.Queue().get()
def bystander():
    with threading.Lock(): slow()

threading.Thread(target=idler, daemon=True).start()
threads = [threading.Thread(target=bystander)]
kinds = {reentrant: threading.RLock, semaphore: threading.Semaphore}
for holder in [plain, reentrant, condition, generator, semaphore, bare]:
    lock = kinds.get(holder, threading.Lock)()
    threads += [threading.Thread(target=work, args=[lock]) for work in (holder, victim, bare_victim)]
for thread in threads: thread.start()
for thread in threads: thread.join()
"""
FOUND = {"plain", "reentrant", "condition", "generator", "semaphore"}


def assert_blames(recording, culprits):
    waits, blames = recording.seconds("--metric", "lock-wait"), recording.seconds("--metric", "lock-blame")
    assert {name for name in waits if waits[name] > 0.5} & {"victim", "bare_victim", "idler"} == {
        "victim",
        "bare_victim",
    }
    assert {name for name in blames if blames[name] > 0.25} & {
        *FOUND,
        "bare",
        "bystander",
        "[unknown holder]",
    } == culprits
    totals = [recording.report("--metric", metric)["total"] for metric in ("lock-wait", "lock-blame", "wall", "blame")]
    assert totals[1::2] == pytest.approx(totals[::2], rel=0.01)


def test_holders_are_found_from_outside(lab, python):
    assert_blames(lab.profile(HOLDERS, python=python), {*FOUND, "[unknown holder]"})


@pytest.mark.parametrize("version", ["3.13.0", "3.14.0"])
def test_the_first_releases_too(lab, version):
    assert_blames(lab.profile(HOLDERS, python=interpreter(version)), {*FOUND, "[unknown holder]"})


def test_a_bare_acquire_is_followed_on_request(lab, python):
    assert_blames(lab.profile(HOLDERS, "--locks", python=python), {*FOUND, "bare"})


def test_the_interval_of_a_holder_leaves_room_for_what_has_no_known_one(lab):
    rows = {row["function"]: row for row in lab.profile(HOLDERS).report("--metric", "lock-blame")["rows"]}
    assert rows["plain"]["high"] > rows["plain"]["inclusive"] + 0.99 * rows["[unknown holder]"]["inclusive"]


def test_a_holder_that_has_let_go_since_its_sample_is_still_known(lab):
    source = """
        import threading, work
        lock, other = threading.Lock(), threading.Lock()
        def hold():
            with lock:
                work.tell([id(lock), id(other)]); work.wait_for_test()
        work.ready(); hold()
        with other:
            work.ready(); work.wait_for_test()
    """
    target = lab.target(source)
    lock, other = json.loads(target.stdout.readline())
    process = PythonProcess(target.pid, find_runtime(target.pid))
    (reader,), locks = [thread.reader for thread in process.update()], process.locks
    eventually(lambda: "wait_for_test" in str(reader.read(0) and reader.sites) and locks.is_held_by(lock, reader))
    print(file=target.stdin, flush=True)
    target.stdout.readline()
    assert locks.was_held_by(lock, reader) and not locks.was_held_by(other, reader)
    eventually(lambda: reader.read(0))
    assert not locks.was_held_by(lock, reader)


def test_instrumented_locks_behave_as_ever(lab, python):
    source = """
        import _thread, multiprocessing, threading
        def attempt(call):
            try: print(call())
            except Exception as error: print(type(error), error)
        if __name__ == "__main__":
            lock, condition = threading.Lock(), threading.Condition(threading.Lock())
            print(type(lock) is _thread.LockType)
            for call in [lock.release, lock.acquire, lambda: lock.acquire(False), lambda: lock.acquire(timeout=0), lock.locked,
                         lambda: lock.acquire(False, 1), lambda: lock.acquire(timeout=-2), lock.release, condition.notify]:
                attempt(call)
            again = threading.RLock()
            for call in [again.release, again.acquire, lambda: again.acquire(timeout=0), again.release, again.release, again.release]:
                attempt(call)
            with condition: attempt(lambda: condition.wait(0.01))
            with multiprocessing.get_context("spawn").Manager() as manager, manager.Lock():
                attempt(lambda: manager.list([1])[0])
    """  # noqa: E501
    assert lab.profile(source, "--locks", python=python).done.stdout == lab.call(python, lab.write(source)).stdout


def test_a_thread_in_a_conditions_wait_has_let_go(lab):
    source = """
        import threading, time
        lock = threading.Lock()
        def waits():
            with threading.Condition(lock) as _, contextlib.nullcontext(): condition.wait()
        def holds(): lock.acquire(); time.sleep(0.3); lock.release()
        import contextlib
        condition = threading.Condition(lock)
        for work in (waits, holds):
            threading.Thread(target=work, daemon=True).start(); time.sleep(0.03)
        with lock: pass
    """
    recording = lab.profile(source)
    assert "waits" not in recording.seconds("--metric", "lock-blame")
    assert re.search(r"waiting for a lock +app.py:10.*\n +held by +\[unknown holder\]", recording.done.stderr)


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14", "3.15"])
@pytest.mark.timed
def test_four_threads_share_the_gil(lab, version):
    source = """
        import sys, threading, work
        sys.setswitchinterval(0.02)
        together = threading.Barrier(4)
        threads = [threading.Thread(target=lambda: (together.wait(), work.spin(0.8))) for _ in range(4)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
    """
    recording = lab.profile(source, python=interpreter(version))
    states = recording.seconds("--by", "state", "--focus", "^spin$")
    # On a busy machine a thread that has the GIL also waits for a CPU.
    assert 0.6 < states["waiting for the GIL"] / sum(states.values()) < 0.8
    assert recording.seconds("--metric", "gil-blame")["spin"] > 0.9 * states["waiting for the GIL"]
    assert recording.seconds("--metric", "native").get("spin", 0) < 0.02


def test_dump_names_a_deadlocks_cycle(lab, python):
    source = """
        import threading, time, work
        first, second, both = threading.Lock(), threading.RLock(), threading.Barrier(3)
        def take(one, other):
            with one:
                both.wait()
                with other: pass
        threading.Thread(target=take, args=[first, second], name="left").start()
        threading.Thread(target=take, args=[second, first], name="right").start()
        both.wait(); time.sleep(0.2)
        work.ready()
        first.acquire()
    """
    printed = lab.truthprof("dump", lab.target(source, python).pid).stdout
    cycle = re.search(
        r"Deadlock: (\w+) \(\d+\) waits for a lock held by (\w+) .*, which waits .* by (\w+) \(\d+\)\.", printed
    )
    assert cycle.groups() in [("left", "right", "left"), ("right", "left", "right")]
    assert printed.count("Deadlock") == 1


SERVER = """
import flask, sqlite3, sys, threading
from werkzeug.serving import make_server
app, lock, db = flask.Flask(__name__), threading.Lock(), sqlite3.connect(":memory:", check_same_thread=False)
SLOW = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 400000) select count(*) from n"

@app.get("/report")
def report():
    with lock:
        return str(db.execute(SLOW).fetchone())

@app.get("/item")
def item():
    with lock:
        return str(db.execute("select 1").fetchone())

@app.get("/hog")
def hog():
    return str(sum(range(4_000_000)))

@app.get("/ping")
def ping():
    return "pong"

make_server("127.0.0.1", 0, app, threaded=True, fd=int(sys.argv[1])).serve_forever()
"""


@pytest.mark.timed
def test_on_a_flask_server_the_culprits_come_before_their_victims(lab, visit):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*lab.run_command(SERVER, "--html"), listener.fileno()]
        server, port = (
            lab.start(*command, pass_fds=[listener.fileno()], stderr=(log := lab.folder / "log").open("w")),
            listener.getsockname()[1],
        )
    opener, done = urllib.request.build_opener(urllib.request.ProxyHandler({})), threading.Event()

    def load(path):
        while not done.is_set():
            opener.open(f"http://127.0.0.1:{port}/{path}").read()

    opener.open(f"http://127.0.0.1:{port}/ping").read()  # Its start-up is not to be part of the three seconds.
    clients = [threading.Thread(target=load, args=[path]) for path in ["report", "hog", *["item", "ping"] * 3]]
    for client in clients:
        client.start()
    done.wait(3)
    done.set()
    for client in clients:
        client.join()
    server.terminate()
    finish(server)

    first, second, *_ = sorted(Recording(lab.out).report()["findings"][:2], key=lambda finding: finding["line"])
    assert (first["function"], first["blame"][0]["kind"], first["blame"][0]["victims"][0]["function"]) == (
        "report",
        "lock",
        "item",
    )
    assert (second["function"], second["blame"][0]["kind"]) == ("hog", "gil")
    screen = log.read_text()
    assert re.search(
        r"holding a lock +app.py:9 .*db.execute\(SLOW\).*\n(.*\n)?.*others wait at +app.py:13 +with lock", screen
    )
    assert re.search(r"holding the GIL +app.py:18", screen)
    page = visit(lab.out.with_suffix(".html"), "metric=lock-blame&inverted=1")
    assert page.locator("#table tbody button").first.inner_text() == "report"
    assert "waiting for a lock" in page.inner_text("#legend")


def test_forks_beside_a_contended_lock_neither_hang_nor_count_twice(lab):
    source = """
        import os, threading, time, warnings, work
        warnings.simplefilter("ignore")
        lock, forking = threading.Lock(), True
        def contend():
            while forking:
                lock.acquire(); bytes(10_000), time.sleep(0.002); lock.release()
        def child():
            own = threading.Lock()
            own.acquire(); bytes(10_000); own.release()
        threads = [threading.Thread(target=contend) for _ in range(2)]
        for thread in threads: thread.start()
        for _ in range(100):
            assert os.waitpid(os.fork() or os._exit(child() or 0), 0)[1] == 0
        forking = False
        work.tell(os.getpid())
    """
    recording = lab.profile(source, "--locks")
    for metric in ("wall", "lock-wait", "lock-blame"):
        rows = recording.report("--metric", metric, "--by", "thread", "--focus", "^contend$")["rows"]
        assert {row["pid"] for row in rows} == {recording.told}
