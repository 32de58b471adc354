"""Attach finds whatever interpreter is really running, or says exactly why not."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import TRUTHPROF, UNPRIVILEGED, assert_refused, children_of, eventually, interpreter, need

BUSY = """
    import threading, time, work
    def busy():
        while True: pass  # The line to find.
    threading.Thread(target=time.sleep, args=[99], name="dozer", daemon=True).start()
    work.ready()
    busy()
"""
UNDUMPABLE = "import ctypes, time, work\nctypes.CDLL(None).prctl(4, 0, 0, 0, 0); work.ready(); time.sleep(99)"
HOST = """
    #include <Python.h>
    int main(int count, char **arguments) {
        Py_Initialize();
        return PyRun_SimpleFile(fopen(arguments[1], "r"), arguments[1]);
    }
"""


def assert_profiled(lab, pid):
    recording = lab.attach(pid)
    finding = recording.report()["findings"][0]
    assert (finding["function"], finding["source"].strip()) == ("busy", "while True: pass  # The line to find.")
    assert finding["states"]["waiting"] < 0.1
    assert {"MainThread", "dozer"} == set(recording.seconds("--by", "thread"))


def system_python(lab):
    need(shutil.which("gcc") and Path("/usr/bin/python3-config").exists(), "gcc and python3-dev")
    need(not lab.call("/usr/bin/python3", "-c", "import tomllib").returncode, "a system Python of 3.11 or later")
    return "/usr/bin/python3"


def build_host(lab, *flags):
    system_python(lab)
    config = lab.call("/usr/bin/python3-config", "--includes", "--ldflags", "--embed").stdout.split()
    built = lab.call("gcc", lab.write(HOST, "host.c"), "-o", "host", *config, *flags)
    assert built.returncode == 0, built.stderr
    return lab.folder / "host"


def test_every_version(lab, python):
    assert_profiled(lab, lab.target(BUSY, python).pid)


def test_the_distributions_python(lab):
    assert_profiled(lab, lab.target(BUSY, system_python(lab)).pid)


@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_a_stripped_renamed_and_deleted_copy(lab, version):
    need(shutil.which("strip"), "binutils")
    original, copy = interpreter(version), lab.folder / "worker"
    assert lab.call("strip", "-o", copy, original).returncode == 0
    home = {"PYTHONHOME": str(original.parent.parent), "LD_LIBRARY_PATH": str(original.parent.parent / "lib")}
    target = lab.start_until_ready(copy, lab.write(BUSY), env=lab.environment | home)
    copy.unlink()
    assert_profiled(lab, target.pid)


@pytest.mark.parametrize("flags", [[], ["-static", "-s", "-lexpat", "-lz", "-lm"]], ids=["shared", "static"])
def test_a_host_that_embeds_python(lab, flags):
    # A static program can load no extension modules, and json wants one.
    source = BUSY.replace(", work", "").replace("work.ready()", "print('ready', flush=True)")
    assert_profiled(lab, lab.target(source, build_host(lab, *flags)).pid)


def test_spare_copies_of_the_library_are_passed_over(lab):
    decoys = """
    import ctypes, mmap, shutil
    library = next(line.split()[-1] for line in open("/proc/self/maps") if "libpython" in line)
    loaded = ctypes.CDLL(shutil.copy(library, "./libpython3.copy.so"))
    with open(library, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    """
    assert_profiled(lab, lab.target(decoys + BUSY, build_host(lab)).pid)


def test_other_pid_and_mount_namespaces(lab):
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc"]
    need(lab.call(*unshare, "true").returncode == 0, "user namespaces")
    lab.write(BUSY)
    (lab.folder / "inside").mkdir()
    home = interpreter("3.13").resolve().parent.parent
    script = f"""mount -t tmpfs none inside && cp app.py inside && mkdir inside/home && mount --bind {home} inside/home
        exec inside/home/bin/python3 inside/app.py"""
    assert_profiled(lab, *children_of(lab.start_until_ready(*unshare, "sh", "-c", script).pid))


@pytest.mark.parametrize("command", ["attach", "dump", "agent --store store --pid"])
def test_a_target_that_is_not_dumpable(lab, command):
    target = lab.start_until_ready(*UNPRIVILEGED, sys.executable, lab.write(UNDUMPABLE))
    assert_refused(lab.call(*UNPRIVILEGED, TRUTHPROF, *command.split(), target.pid), "non-dumpable.*sudo")
    assert not list(lab.folder.rglob("*.tprof"))


def test_an_agent_that_finds_only_what_it_may_not_read_fails(lab):
    script = lab.write(UNDUMPABLE)
    lab.start_until_ready(*UNPRIVILEGED, sys.executable, script)
    options = ["--store", "store", "--duration", 1.5, "--match", re.escape(str(script))]
    assert_refused(lab.call(*UNPRIVILEGED, TRUTHPROF, "agent", *options), "non-dumpable")


def test_another_users_process(lab):
    need(UNPRIVILEGED, "root")
    assert_refused(lab.call(*UNPRIVILEGED, TRUTHPROF, "attach", lab.target(BUSY).pid), r"another user \(id 0\)")


def test_an_unsupported_version(lab):
    old = interpreter("3.10")
    assert_refused(lab.truthprof("attach", lab.target(BUSY, old).pid), "CPython 3.10; .* 3.11 to 3.15")
    done = lab.call(*lab.run_command("import time; time.sleep(0.3); print('ran')", python=old))
    assert_refused(done, "CPython 3.10")
    assert done.stdout == "ran\n"


@pytest.mark.parametrize(
    ("patch", "cause"),
    [("words[1] += 9 << 16", "CPython 3.22"), ("words[3:] = [word + 8 for word in words[3:]]", "layout")],
)
def test_an_unknown_version_or_layout(lab, patch, cause):
    disguise = f"""
    import ctypes
    words = (ctypes.c_uint64 * 70).in_dll(ctypes.pythonapi, "_PyRuntime")
    {patch}
    """
    assert_refused(lab.truthprof("attach", lab.target(disguise + BUSY, interpreter("3.13")).pid), cause)


def test_a_real_time_target_points_to_stopping(lab):
    need(lab.call("chrt", "--fifo", "5", "true").returncode == 0 and os.cpu_count() > 1, "real-time scheduling")
    source = "import time, work\nwork.ready()\nwhile True: work.spin(0.002); time.sleep(0.002)"
    target = lab.start_until_ready("chrt", "--fifo", "5", sys.executable, lab.write(source))
    assert_refused(lab.truthprof("attach", target.pid, "--duration", 2), "real-time.*--capture stop")
    assert lab.attach(target.pid, "--capture", "stop").seconds()["spin"] > 0.1


def test_a_kernel_without_schedstat_points_to_stopping(lab):
    lab.write(
        """
        from truthprof.target import task
        task.has_schedstat = lambda: False
        from truthprof.cli import main
        main()
        """,
        "without.py",
    )
    _, *arguments = lab.run_command("import work\ndef busy(): work.spin(0.5)\nbusy(); print('ran')")
    refused = lab.call(sys.executable, "without.py", *arguments)
    assert_refused(refused, "schedstat.*--capture stop")
    assert refused.stdout == ""
    done = lab.call(sys.executable, "without.py", "run", "--capture", "stop", *arguments[1:])
    lab.recorded(done).assert_matches({"busy": 0.5})


def test_processes_that_are_not_there_or_not_python(lab):
    sleeper, zombie = lab.start("sleep", 99), lab.start("true")
    eventually(lambda: "zombie" in Path(f"/proc/{zombie.pid}/status").read_text())
    target = lab.target(BUSY)
    (thread,) = {int(path.name) for path in Path(f"/proc/{target.pid}/task").iterdir()} - {target.pid}
    causes = {sleeper.pid: "not a Python", zombie.pid: "has ended", 1 << 22: "no such process", thread: "a thread of"}
    for pid, cause in causes.items():
        for command in ["attach", "dump"]:
            assert_refused(lab.truthprof(command, pid), cause)
    assert not list(lab.folder.glob("*.tprof"))
