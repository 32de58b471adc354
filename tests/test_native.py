"""Native frames, and counters."""

import re
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import UNPRIVILEGED, Lab, assert_refused, need, program

from truthprof.target.symbols import demangle

LIBRARY = """
#include <unistd.h>
namespace maths {
template <typename T> __attribute__((noinline)) T churn(T count) {
    volatile T sum = 0;
    for (T i = 0; i < count; i++) sum = sum + i;
    return sum;
}
}
extern "C" long outer(long (*callback)(void)) { return maths::churn<long>(3000000) + callback() + 1; }
extern "C" long dozes(void) { return usleep(3000) + 1; }
"""
APP = """
import ctypes, sys, work
library = ctypes.CDLL(%r)
@ctypes.CFUNCTYPE(ctypes.c_long)
def callback():
    library.dozes()
    work.spin(0.002)
    return 0
def main(): library.outer(callback)
work.race(0.7, main)
"""
WAYS = {"at switches": ([], []), "by a timer": (UNPRIVILEGED, []), "in a stop": ([], ["--capture", "stop"])}


def need_perf_events():
    need(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2, "perf events for ordinary users")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("native"))
    options = ["-O2", "-fomit-frame-pointer", "-shared", "-fPIC", "-o", "libmaths.so"]
    assert lab.call(program("g++"), *options, lab.write(LIBRARY, "maths.cc")).returncode == 0
    return str(lab.folder / "libmaths.so")


def assert_interleaved(recording, whole_waits=True):
    known = ["main", "outer", "callback", "dozes", "spin", "long maths::churn<long>(long)"]
    chains = {}
    for chain, seconds in recording.call_chains():
        key = tuple(name for name in chain if name in known)
        chains[key] = chains.get(key, 0) + seconds
    if not whole_waits:  # Only two registers of a blocked thread are known, and libffi's frames need a third.
        chains["main", "outer", "callback", "dozes"] = chains.pop(("main", "callback", "dozes"))
    start = ("main", "outer")
    right = [(*start, known[-1]), (*start, "callback", "dozes"), (*start, "callback", "spin")]
    assert all(chains.get(chain, 0) > 0.02 for chain in right), chains
    assert sum(chains[chain] for chain in right) > (0.8 if whole_waits else 0.4) * recording.seconds()["main"], chains
    assert (
        not {"_PyEval_EvalFrameDefault", "__libc_start_main", "Py_RunMain"}
        & recording.seconds("--focus", "^main$").keys()
    )


def test_native_frames_lie_between_pythons(lab, library, python):
    need_perf_events()
    assert_interleaved(lab.profile(APP % library, "--native", python=python))


@pytest.mark.parametrize("way", ["by a timer", "in a stop"])
def test_the_other_ways_to_get_registers(lab, library, way):
    need_perf_events()
    prefix, options = WAYS[way]
    assert_interleaved(lab.profile(APP % library, "--native", *options, prefix=prefix), whole_waits=False)


def test_without_perf_events_it_asks_for_a_stop(lab):
    source = """
        #include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int count, char **arguments) {
            struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_perf_event_open, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EACCES), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
            struct sock_fprog filter = {4, rules};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) || execv(arguments[1], arguments + 1);
        }
    """
    assert lab.call(program("gcc"), "-o", "no-perf", lab.write(source, "no-perf.c")).returncode == 0
    done = lab.call("./no-perf", *lab.run_command("print('ran')", "--native"))
    assert_refused(done, "--capture stop")
    assert done.stdout == ""
    assert (
        "No page-faults, cycles"
        in lab.profile("import time; time.sleep(0.1)", "--counters", prefix=["./no-perf"]).done.stderr
    )


def test_cython(lab):
    need_perf_events()
    source = """
        cdef double inner(long n) noexcept:
            cdef double x = 1
            for _ in range(n): x = x / 3 + 1
            return x
        def outer(n): return inner(n)
    """
    lab.write(source, "fast.pyx")
    assert lab.call(sys.executable, "-m", "cython", "fast.pyx").returncode == 0
    include = sysconfig.get_path("include")
    assert (
        lab.call(program("gcc"), "-O0", "-shared", "-fPIC", f"-I{include}", "-o", "fast.so", "fast.c").returncode == 0
    )
    seconds = lab.profile("import fast\nfast.outer(60_000_000)", "--native").seconds()
    assert seconds["fast.outer"] >= seconds["fast.inner"] > 0.5 * seconds["<module>"]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN5maths5churnIlEET_S1_.cold", "long maths::churn<long>(long)"),
        ("_ZN6parser4scan17h0123456789abcdefE", "parser::scan"),
        ("_RNvCs15kBYyAo9fc_6parser4scan", "parser::scan"),
        ("__pyx_pw_6pandas_5_libs_5algos_17rank_1d", "pandas._libs.algos.rank_1d"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("_Znot", "_Znot"),
        ("_Run", "_Run"),
    ],
)
def test_names(symbol, name):
    assert demangle(symbol) == name


@pytest.mark.parametrize("prefix", [[], UNPRIVILEGED])
def test_counters_go_to_the_lines_that_had_them(lab, prefix):
    need_perf_events()
    source = """
        import mmap, time, work
        def touches(pages):
            with mmap.mmap(-1, pages * mmap.PAGESIZE) as memory:
                memory[:: mmap.PAGESIZE] = bytes(pages)
        def many(): touches(600)
        def few(): touches(200)
        def computes(): work.spin(0.002)
        def sleeps(): time.sleep(0.004)
        for _ in range(150):
            many(); computes(); few(); computes(); sleeps()
    """
    recording = lab.profile(source, "--counters", prefix=prefix)
    report = recording.report("--metric", "page-faults")
    rows, chance = {row["function"]: row for row in report["rows"]}, 240_000 / report["trust"]["samples"] ** 0.5
    assert report["unit"] == "count"
    for function, faults in [("many", 90_000), ("few", 30_000), ("computes", 0)]:
        row = rows.get(function, {"low": 0, "high": 0})
        assert row["low"] - chance <= faults <= row["high"] + chance
    assert rows["many"]["inclusive"] > rows["few"]["inclusive"]
    assert recording.seconds("--metric", "context-switches")["sleeps"] >= 130
    has_counters = any(
        Path("/sys/bus/event_source/devices", name).exists() for name in ("cpu", "cpu_core", "armv8_pmuv3_0")
    )
    assert (
        "cycles" in report["metrics"] if has_counters else re.search("No cycles.*offers no such", recording.done.stderr)
    )
