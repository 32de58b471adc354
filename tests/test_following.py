"""Every thread and every Python descendant is followed, and counted once."""

import shutil
import sys

import pytest
from harness import FIRST_PATCHES, ROOT, VERSIONS, eventually, finish, interpreter, need, program


def pids_in(recording, function):
    return {row["pid"] for row in recording.report("--by", "thread", "--focus", f"^{function}$")["rows"]}


@pytest.mark.parametrize("version", VERSIONS + FIRST_PATCHES)
def test_named_threads_and_a_forked_child(lab, version):
    recording = lab.profile(
        """
        import os, threading, time, work
        def in_child(): work.spin(0.2)
        def compute(): work.spin(0.3)
        def doze(): time.sleep(0.3)
        def contend():
            for _ in range(30): time.sleep(0.001)
        if not (child := os.fork()):
            in_child()
            os._exit(0)
        os.wait()
        threads = [threading.Thread(target=job, name=f"the {job.__name__}r") for job in (compute, doze, contend)]
        vars(threads[0])  # This moves its attributes into a real dict.
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        work.tell(child)
        """,
        python=interpreter(version),
    )
    assert pids_in(recording, "in_child") == {recording.told}
    for job in ["compute", "doze"]:
        assert list(recording.seconds("--by", "thread", "--focus", f"^{job}$")) == [f"the {job}r"]
    if not version.endswith("t"):
        blame = recording.seconds("--metric", "gil-blame")
        assert blame["compute"] > 0.05 > blame.get("doze", 0)
    assert recording.report()["trust"]["pythons"][0].startswith(version[:4])


def test_a_thread_made_with_the_low_level_module(lab, python):
    target = lab.target(
        """
        import _thread, time, work
        def first(): work.ready(); work.wait_for_test()
        def second(): work.ready(); time.sleep(99)
        _thread.start_new_thread(lambda: (first(), second()), ())
        time.sleep(99)
        """,
        python,
    )
    assert {"first", "second"} & set(lab.attach(target.pid, seconds=0.2).seconds()) == {"first"}
    print(file=target.stdin, flush=True)
    target.stdout.readline()
    assert {"first", "second"} & set(lab.attach(target.pid, seconds=0.2).seconds()) == {"second"}


def test_many_brief_threads_add_up(lab, python):
    recording = lab.profile(
        """
        import threading, work
        def brief(): work.spin(0.0007)
        for _ in range(1000):
            thread = threading.Thread(target=work.timed, args=[brief])
            thread.start()
            thread.join()
        work.tell(work.spent)
        """,
        python=python,
    )
    recording.assert_matches(recording.told)


def test_a_thread_is_found_although_the_one_before_it_lived_between_two_samples(lab, python):
    """As in a server with a thread for each request. Each state is seen before its thread starts, at one address."""
    source = """
        import _thread, os, time, work
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        def brief(): pass
        def slow(): time.sleep(0.04)
        for job in [brief, slow] * 20:
            (done := _thread.allocate_lock()).acquire()
            _thread.start_new_thread(lambda: (work.timed(job), done.release()), ())
            work.spin(0.001); done.acquire(); time.sleep(0.002)
        work.tell(work.spent)
    """
    recording = lab.profile(source, "--rate", 1000, python=python)
    # The sampler can miss a whole thread only by being held up for as long.
    excused = int(recording.report()["trust"]["missed"] / 0.03)
    assert len(recording.report("--by", "thread", "--focus", "^slow$")["rows"]) >= 20 - excused


def test_threads_that_c_code_starts_while_the_only_other_sleeps(lab):
    source = """
        import ctypes, os, time, work
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        def nap(): time.sleep(0.008)
        call_back = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: work.timed(nap))
        compiled = ctypes.CDLL("./later.so").later
        for _ in range(80):
            libc.pthread_create(ctypes.byref(thread), None, compiled, call_back)
            libc.pthread_join(thread, None)
            time.sleep(0.002)
        work.tell(work.spent)
    """
    later = lab.write("#include <unistd.h>\nvoid later(void (*then)(void *)) { usleep(2000); then(0); }", "later.c")
    assert lab.call(program("gcc"), "-shared", "-fPIC", "-o", "later.so", later).returncode == 0
    recording = lab.profile(source)
    recording.assert_matches(recording.told)


def test_a_process_that_outlives_its_main_thread_is_not_dropped_in_silence(lab):
    source = """
        import ctypes, os, threading, time, work
        threading.Thread(target=lambda: (work.wait_for_test(), os._exit(0))).start()
        time.sleep(0.3); work.ready()
        ctypes.CDLL(None).pthread_exit(None)
    """
    recorder = lab.start_until_ready(*lab.run_command(source))
    eventually(lambda: "its main thread has ended" in lab.truthprof("report", lab.out).stdout)
    assert "its main thread has ended" in lab.recorded(finish(recorder, "\n")).done.stderr


@pytest.mark.parametrize("version", ["3.14", "3.15"])
def test_a_subinterpreter_is_sampled_beside_the_main_one(lab, version):
    recording = lab.profile(
        """
        import threading, work
        from concurrent import interpreters
        other = interpreters.create()
        thread = threading.Thread(target=other.exec, args=["import work\\ndef there(): work.spin(0.5)\\nthere()"])
        def here(): work.spin(0.7)
        thread.start(); work.timed(here); thread.join(); other.close()
        work.tell(work.spent)
        """,
        python=interpreter(version),
    )
    recording.assert_matches(recording.told | {"there": 0.5})
    assert not any({"here", "there"} <= set(names) for names, _ in recording.call_chains())


@pytest.mark.parametrize("wrapper", [["sh", "-c", '"$@"; true', "sh"], ["uv", "run", "--no-project", "--offline"]])
def test_descendants_behind_wrappers(lab, wrapper):
    lab.environment["PATH"] += f":{ROOT}/.venv/bin"
    need(shutil.which(wrapper[0], path=lab.environment["PATH"]), wrapper[0])
    lab.write(
        """
        import os, subprocess, sys, time, work
        def grandchild(): work.spin(0.3)
        def parent(): work.spin(0.3)
        if sys.argv[1:]:
            grandchild()
        else:
            zombie = subprocess.Popen([sys.executable, "-c", "pass"])
            subprocess.run(["sh", "-c", f"sleep 0.1; env {sys.executable} app.py again; true"])
            parent()
        """
    )
    recording = lab.recorded(lab.truthprof("run", "-o", lab.out, "--", *wrapper, sys.executable, "app.py"))
    recording.assert_matches({"parent": 0.3, "grandchild": 0.3})
    assert len(pids_in(recording, "parent") | pids_in(recording, "grandchild")) == 2
    assert not recording.report()["trust"]["notes"]


@pytest.mark.parametrize("successor", ["3.11", "3.14t"])
def test_exec_into_another_python(lab, successor):
    lab.write("import work\ndef after(): work.spin(0.3)\nafter()", "next.py")
    path = str(interpreter(successor))
    recording = lab.profile(
        f"import os, work\ndef before(): work.spin(0.3)\nbefore(); os.execv({path!r}, [{path!r}, 'next.py'])"
    )
    recording.assert_matches({"before": 0.3, "after": 0.3})
    assert recording.report()["total"] <= recording.report()["elapsed"] * 1.03


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pool_workers_that_are_replaced_often(lab, method):
    recording = lab.profile(
        f"""
        import multiprocessing, os, time, work
        def job(_):
            start = time.perf_counter()
            work.spin(0.1)
            return os.getpid(), time.perf_counter() - start
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(2, maxtasksperchild=1) as pool:
                work.tell(pool.map(job, range(10), chunksize=1))
        """
    )
    assert pids_in(recording, "job") == {pid for pid, _ in recording.told}
    recording.assert_matches({"job": sum(seconds for _, seconds in recording.told)})


def test_an_orphan_in_a_new_session_is_followed(lab):
    recording = lab.profile(
        """
        import os, work
        def daemon(): work.spin(0.4)
        reader, writer = os.pipe()
        if not os.fork():
            os.setsid()
            if not os.fork():
                daemon()
            os._exit(0)
        os.close(writer)
        os.read(reader, 1)
        """
    )
    recording.assert_matches({"daemon": 0.4})


def test_attach_follows_children_old_and_new(lab):
    target = lab.target(
        """
        import os, time, work
        def old(): time.sleep(99)
        def new(): work.spin(0.1)
        os.fork() or old()
        work.ready()
        while True:
            os.waitpid(os.fork() or os._exit(new() or 0), 0)
        """
    )
    recording = lab.attach(target.pid, seconds=1)
    assert len(pids_in(recording, "old")) == 1
    assert len(pids_in(recording, "new")) > 2
