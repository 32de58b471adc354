"""The allocator hook leaves the program as it was."""

import os
import signal
import sys
from pathlib import Path

import pytest
from harness import UNPRIVILEGED, eventually, finish, interpreter, need, program

MB = 1_000_000
FORKS = """
    import os, threading, warnings
    warnings.simplefilter("ignore")
    def churn():
        while not done: [bytes(size) for size in range(0, 3000, 30)], {1: (2, [3])}
    def inherited(): return bytes(40_000_000)
    def child(): return bytes(10_000_000)
    done, kept = False, inherited()
    threads = [threading.Thread(target=churn) for _ in range(2)]
    import sys; sys.setswitchinterval(1e-4)
    for thread in threads: thread.start()
    for _ in range(%d):
        if not (pid := os.fork()):
            own = child()
            del kept
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
    done = True
"""


def totals(recording, metric):
    return recording.seconds("--metric", metric)


def assert_forks_count_once(recording, forks):
    for metric in ("alloc", "live"):
        found = totals(recording, metric)
        assert [found["inherited"], found["child"]] == pytest.approx([40 * MB, forks * 10 * MB], rel=0.1)


@pytest.mark.parametrize("version", ["3.11", "3.13t", "3.15"])
def test_forking_while_threads_allocate_neither_hangs_nor_counts_twice(lab, version):
    assert_forks_count_once(lab.profile(FORKS % 100, "--heap-mean", "512KiB", python=interpreter(version)), 100)


def test_it_runs_clean_under_address_sanitizer(lab):
    runtime = lab.call(program("gcc"), "-print-file-name=libasan.so").stdout.strip()
    need(Path(runtime).is_absolute(), "libasan")
    lab.environment |= {"TRUTHPROF_CFLAGS": "-fsanitize=address,undefined", "XDG_CACHE_HOME": str(lab.folder)}
    source = "import mmap; mmap.mmap(-1, 1 << 22, mmap.MAP_PRIVATE).resize(1 << 24)\nif True:" + FORKS % 5
    # Without address randomisation, which older sanitizers cannot cope with.
    sanitized = ["setarch", "-R", "env", f"LD_PRELOAD={runtime}", "ASAN_OPTIONS=detect_leaks=0", sys.executable]
    done = lab.truthprof("run", "--heap-mean", "64KiB", "-o", lab.out, "--", *sanitized, lab.write(source))
    assert "Sanitizer" not in done.stderr
    assert "runtime error" not in done.stderr
    assert_forks_count_once(lab.recorded(done), 5)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_are_followed_under_their_own_ids(lab, method):
    recording = lab.profile(
        f"""
        import multiprocessing, os
        from work import tell
        def job(_): return len(bytes(20_000_000)) and os.getpid()
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(2, maxtasksperchild=1) as pool:
                tell(pool.map(job, range(4), 1))
        """,
        *["--heap-mean", "1MiB"],
    )
    rows = recording.report("--metric", "alloc", "--by", "thread", "--focus", "^job$")["rows"]
    by_process = {row["pid"]: row["inclusive"] for row in rows}
    assert by_process == pytest.approx(dict.fromkeys(recording.told, 20 * MB), rel=0.2)


def test_a_program_in_a_pid_namespace_is_sampled(lab):
    need(os.getuid() == 0, "root")
    source = "import time\ndef big(): return bytes(30_000_000)\nkept = big(), time.sleep(0.3)"
    command = "unshare", "-pfm", "--mount-proc", sys.executable, lab.write(source)
    recording = lab.recorded(lab.truthprof("run", "--heap-mean", "1MiB", "-o", lab.out, "--", *command))
    assert totals(recording, "live")["big"] == pytest.approx(30 * MB, rel=0.01)


def test_an_exec_starts_afresh_and_an_ordinary_user_may_do_it_all(lab):
    lab.folder.chmod(0o777)
    source = """
        import os, sys
        def before(): return bytes(30_000_000)
        def after(): return bytes(20_000_000)
        kept = after() if sys.argv[1:] else before()
        if not sys.argv[1:]: os.execv(sys.executable, [sys.executable, __file__, "again"])
        """
    recording = lab.profile(source, "--heap-mean", "1MiB", prefix=UNPRIVILEGED)
    assert totals(recording, "alloc")["after"] == pytest.approx(20 * MB, rel=0.1)
    assert "after" not in totals(recording, "peak")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_the_program_carries_on_without_the_recorder(lab, ending):
    source = """
        import pathlib
        from work import ready
        ready(), input()
        pathlib.Path("done").write_text(str(sum(len(bytes(100_000)) for _ in range(5000))))
        """
    recorder = lab.start_until_ready(*lab.run_command(source, "--heap-mean", "16KiB"))
    os.kill(recorder.pid, ending)
    recorder.stdin.write("\n")
    recorder.stdin.flush()
    assert eventually(lambda: (lab.folder / "done").exists() and (lab.folder / "done").read_text()) == "500000000"
    if ending == signal.SIGSTOP:
        os.kill(recorder.pid, signal.SIGCONT)
        assert "gave up waiting" in finish(recorder).stderr


@pytest.mark.parametrize("allocator", ["default", "debug"])
def test_the_program_behaves_as_it_does_alone(lab, python, allocator):
    lab.environment["PYTHONMALLOC"] = allocator
    source = """
        import ctypes, gc, os, random, sys, tracemalloc
        libc = ctypes.CDLL(None, use_errno=True)
        libc.malloc.argtypes, libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
        ctypes.set_errno(77)
        libc.free(ctypes.c_void_p(libc.malloc(1 << 24)))
        print(ctypes.get_errno(), libc.malloc(1 << 63), libc.malloc(1 << 60), ctypes.get_errno())
        for wrap in (lambda inner: [inner], lambda inner: (inner,), lambda inner: {1: inner}):
            nest = None
            for _ in range(100_000): nest = wrap(nest)
        del nest
        random.seed(1), tracemalloc.start()
        kept = bytes(10_000_000)
        print(tracemalloc.get_traced_memory()[0] // 1_000_000, random.random(), sorted(os.listdir("/proc/self/fd")))
        tracemalloc.stop(), gc.collect()
        def later(): return [bytes(100) for _ in range(50_000)]
        kept = later()
        """
    recording = lab.profile(source, "--heap-mean", "32KiB", python=python)
    assert recording.done.stdout == lab.call(python, "app.py").stdout
    assert totals(recording, "live")["later"] == pytest.approx(7.5 * MB, rel=0.45)


def test_coverage_and_an_early_tracemalloc_work_beside_it(lab):
    source = """
        import tracemalloc
        assert tracemalloc.get_traceback_limit() == 3
        tracemalloc.stop()
        def later(): return [bytes(100) for _ in range(100_000)]
        kept = later()
        """
    command = sys.executable, "-X", "tracemalloc=3", "-m", "coverage", "run", lab.write(source)
    recording = lab.recorded(lab.truthprof("run", "--heap-mean", "32KiB", "-o", lab.out, "--", *command))
    assert totals(recording, "peak")["later"] == pytest.approx(14 * MB, rel=0.3)
    assert "100%" in lab.call(sys.executable, "-m", "coverage", "report", "app.py").stdout
