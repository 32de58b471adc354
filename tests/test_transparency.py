"""The program cannot tell that it is being profiled."""

import os
import signal
import sys
import time

import pytest
from harness import MODES, TRUTHPROF, assert_refused, eventually, finish, interpreter

from truthprof.target.procfs import read_status

SURROUNDINGS = """
    import os, resource, signal, sys, time, __main__
    time.sleep(0.1)
    print(sys.argv, sys.path, sys.flags, getattr(__main__, "__file__", None), __name__, os.getcwd())
    print(sorted(sys.modules), sorted(os.environ.items()), sorted(os.listdir("/proc/self/fd")), repr(sys.stdin.read()))
    print(os.sched_getaffinity(0), os.sched_getscheduler(0), os.nice(0), os.umask(0))
    print(resource.getrlimit(resource.RLIMIT_NOFILE), open("/proc/self/timerslack_ns").read())
    print([line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn", "TracerPid"))])
    print([line for line in open("/proc/self/sched") if "slice" in line])
    os.chdir("/")
"""


WAYS = {"default": ["run"], "stop": ["run", "--capture", "stop"], **MODES}
in_every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def same_as_alone(lab, source, way=("run",)):
    """The two runs go side by side."""
    command = [sys.executable, lab.write(source)]
    alone, profiled = map(finish, [lab.start(*command), lab.start(TRUTHPROF, *way, "--", *command)])
    assert alone.returncode == 0, alone.stderr
    assert lab.recorded(profiled).done.stdout == alone.stdout
    return alone.stdout


@pytest.mark.parametrize(
    ("given", "plain", "recording"),
    [
        (["app.py", "-o", "--", "a b"], ["app.py", "-o", "--", "a b"], "app"),
        (["-m", "app", "--rate", "x"], ["-m", "app", "--rate", "x"], "app"),
        (["--", "python3", "-I", "app.py"], ["-I", "app.py"], "app"),
        (["--", "python3", "-P", "app.py"], ["-P", "app.py"], "app"),
        (["--", "python3", "-c", "import app"], ["-c", "import app"], "python3"),
    ],
)
def test_its_surroundings_are_those_of_a_plain_run(lab, given, plain, recording):
    lab.write(SURROUNDINGS)
    lab.environment = {"PATH": lab.environment["PATH"], "LANG": "C"}
    unusual = ["sh", "-c", 'trap "" HUP; ulimit -Sn 500; umask 027; exec nice -n 3 "$@" 7</dev/null', "sh"]
    profiled = lab.call(*unusual, TRUTHPROF, "run", *given, input="typed")
    assert profiled.returncode == 0, profiled.stderr
    assert profiled.stdout == lab.call(*unusual, "python3", *plain, input="typed").stdout
    assert (lab.folder / f"{recording}.tprof").exists()


@pytest.mark.parametrize(
    ("mode", "start"),
    [("probed", "app.py one"), ("probed", "-m app"), ("counted", "-P app.py"), ("causal", "-c import\tapp")],
)
def test_a_probe_leaves_its_start_as_it_was(lab, mode, start):
    mode, start = MODES[mode], start.split(" ")
    lab.write("", "sibling.py")
    lab.write(
        """
        import os, sys, time, __main__
        def busy(): time.sleep(0.05)
        print(sys.argv, sys.path, sys.flags, getattr(__main__, "__file__", None), __name__, os.getcwd(), busy())
        try: import sibling
        except ImportError as error: print(error)
        os.chdir("/")
        """
    )
    done = lab.truthprof(*mode, "-o", "result", "--", sys.executable, *start)
    assert (done.returncode, done.stdout) == (0, lab.call(sys.executable, *start).stdout), done.stderr
    assert (lab.folder / "result").exists()


def test_a_script_runs_in_the_active_environment(lab):
    lab.call(interpreter("3.12"), "-m", "venv", "--without-pip", "theirs")
    lab.environment["VIRTUAL_ENV"] = str(lab.folder / "theirs")
    done = lab.truthprof("run", lab.write("import sys; print(sys.prefix)"))
    assert done.stdout.strip() == str(lab.folder / "theirs")


@in_every_way
def test_pickling_spawning_and_other_tools_work(lab, way):
    printed = same_as_alone(
        lab,
        """
        import cProfile, coverage, multiprocessing, pickle, pstats, sys, threading, time, tracemalloc
        class Point: pass
        def busy(n): return n * n
        def in_a_thread():
            # cProfile keeps one stack for all threads, and miscounts if another one calls or returns meanwhile.
            while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "join":
                time.sleep(0.001)
            with cProfile.Profile() as counted:
                kept.extend([bytes(10_000_000), *map(busy, range(5000))])
            print([facts[0] for key, facts in pstats.Stats(counted).stats.items() if key[2] == "busy"])
        def covered():
            time.sleep(0.001)
        if __name__ == "__main__":
            kept, covering = [], coverage.Coverage(None)
            tracemalloc.start()
            (thread := threading.Thread(target=in_a_thread)).start(), thread.join()
            print(tracemalloc.get_traced_memory()[0] // 1_000_000), tracemalloc.stop()
            with covering.collect():
                (thread := threading.Thread(target=covered)).start(), thread.join()
            print(12 in covering.get_data().lines(__file__), len(covering.get_data().measured_files()))
            with multiprocessing.get_context("spawn").Pool(2) as pool:
                print(pickle.dumps(Point()), pool.map(busy, range(5)))
        """,
        way,
    )
    assert printed.startswith("[5000]\n10\nTrue 1\n")


def test_a_profile_inside_a_profile(lab):
    source = """
    import work
    def busy(): work.spin(0.6)
    work.spin(1)  # The outer recorder has to find this process, which on a busy machine takes a while.
    work.timed(busy)
    work.tell(work.spent)
    """
    inner = lab.run_command(source)
    outer = lab.recorded(lab.truthprof("run", "-o", "outer.tprof", "--", *inner))
    outer.assert_matches(outer.told)
    outer.path = lab.folder / "outer.tprof"
    outer.assert_matches(outer.told)


@pytest.mark.parametrize("inner", ["run --calls", "causal"])
def test_a_probe_inside_a_probe_is_refused(lab, inner):
    done = lab.truthprof("run", "--locks", "--", TRUTHPROF, *inner.split(), lab.write("print('ran')"))
    assert_refused(done, "has a probe in this command already")
    assert done.stdout == ""


@in_every_way
def test_calls_that_nobody_retries_are_not_interrupted(lab, way):
    printed = same_as_alone(
        lab,
        """
        import ctypes, os, select, struct, work
        libc, (reader, writer), waiter = ctypes.CDLL(None), os.pipe(), select.epoll()
        waiter.register(reader, select.EPOLLIN)
        events, results = ctypes.create_string_buffer(64), set()
        for _ in range(400):
            results.add(libc.epoll_wait(waiter.fileno(), events, 1, 1))
            results.add(libc.poll(ctypes.create_string_buffer(struct.pack("ihh", reader, select.POLLIN, 0)), 1, 1))
            work.spin(0.0002)
        print(results)
        """,
        way,
    )
    assert printed == "{0}\n"


def test_large_pipe_writes_are_never_short(lab):
    printed = same_as_alone(
        lab,
        """
        import os, subprocess
        drain = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        print({os.write(drain.stdin.fileno(), bytes(4 << 20)) for _ in range(100)})
        """,
    )
    assert printed == f"{{{4 << 20}}}\n"


@in_every_way
def test_no_signal_is_lost_or_added(lab, way):
    printed = same_as_alone(
        lab,
        """
        import collections, os, signal, subprocess, time
        counts = collections.Counter()
        for number in (signal.SIGALRM, signal.SIGPROF, signal.SIGUSR1, signal.SIGCONT, signal.SIGTRAP):
            signal.signal(number, lambda number, _: counts.update([number]))
        for round in range(1, 501):
            signal.setitimer(signal.ITIMER_REAL, 0.0002)
            while counts[signal.SIGALRM] < round: pass
            for _ in range(40): os.kill(os.getpid(), signal.SIGUSR1)
        print(sorted(counts.items()), signal.pthread_sigmask(signal.SIG_BLOCK, []))
        print(subprocess.run(["sh", "-c", "exit 5"]).returncode)
        """,
        way,
    )
    assert printed.startswith("[(10, 20000), (14, 500)]")


def test_closing_its_output_reaches_the_reader_at_once(lab):
    recorder = lab.start(*lab.run_command("import os, work\nos.close(1); work.wait_for_test(); os._exit(0)"))
    assert recorder.stdout.read() == ""
    assert recorder.poll() is None


HEARTBEAT = "import work\nwork.ready()\nwhile True: work.spin(0.01)"


def state_of(process):
    return read_status(process.pid)["State"][0]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_the_target_outlives_its_profiler(lab, capture, ending):
    target = lab.target(HEARTBEAT)
    for round in range(3):
        out = lab.folder / f"{round}.tprof"
        recorder = lab.start(TRUTHPROF, "attach", target.pid, "-o", out, *capture)
        eventually(lambda: out.exists() and out.stat().st_size > 500)  # noqa: B023
        os.killpg(recorder.pid, ending)
        assert finish(recorder).returncode == (-ending if ending == signal.SIGKILL else 0)
        eventually(lambda: state_of(target) == "R" and read_status(target.pid)["TracerPid"] == ["0"])


def test_a_deliberate_stop_is_respected(lab, capture):
    target = lab.target(HEARTBEAT)
    recorder = lab.start(TRUTHPROF, "attach", target.pid, "-o", lab.out, *capture)
    eventually(lab.out.exists)
    for _ in range(5):
        target.send_signal(signal.SIGSTOP)
        eventually(lambda: state_of(target) == "T")
        time.sleep(0.1)
        assert state_of(target) == "T"
        target.send_signal(signal.SIGCONT)
        time.sleep(0.1)
        eventually(lambda: state_of(target) == "R")
    recorder.terminate()
    assert lab.recorded(finish(recorder)).report()["total"] > 0.5
