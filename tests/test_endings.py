"""Exit statuses and interrupts pass through, and a usable recording remains."""

import fcntl
import json
import os
import pty
import signal
import sys
import termios
import time

import pytest
from harness import TRUTHPROF, Recording, assert_refused, children_of, eventually, finish, need

PATIENT = """
    import signal, sys, time, work
    caught = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda number, _: caught.append(number))
    def busy():
        work.spin(0.2); work.ready()
        while not caught: pass
    busy()
    time.sleep(0.3)
    work.tell(caught)
    sys.exit(9)
"""
ENDLESS = "import work\ndef busy(): work.spin(99)\nwork.ready(); busy()"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", 0),
        ("sys.exit(3)", 3),
        ("1 / 0", 1),
        ("os._exit(7)", 7),
        ("ctypes.string_at(0)", -signal.SIGSEGV),
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL),
        ("raise KeyboardInterrupt", -signal.SIGINT),
    ],
)
def test_the_status_is_the_programs_own(lab, capture, ending, status):
    source = f"import ctypes, os, sys, work\ndef busy(): work.spin(0.3)\nbusy(); {ending}"
    assert lab.call(*lab.run_command(source, *capture)).returncode == status
    Recording(lab.out).assert_matches({"busy": 0.3})


def assert_has_result(lab, mode):
    if mode == ["causal"]:
        assert "No progress" in " ".join(json.loads(lab.out.read_bytes())["notes"])
    else:
        trust = Recording(lab.out).report()["trust"]
        assert trust["complete"] and trust["samples"]


def test_every_mode_keeps_a_fatal_status_and_writes_a_result(lab, mode):
    source = "import os, work\ndef busy(): work.spin(0.1)\nbusy(); os.abort()"
    assert lab.truthprof(*mode, "-o", lab.out, lab.write(source)).returncode == -signal.SIGABRT
    assert_has_result(lab, mode)


def test_every_mode_passes_on_an_interrupt_and_the_status(lab, mode):
    recorder = lab.start_until_ready(TRUTHPROF, *mode, "-o", lab.out, lab.write(PATIENT))
    os.killpg(recorder.pid, signal.SIGINT)
    done = finish(recorder)
    assert (done.returncode, json.loads(done.stdout)) == (9, [signal.SIGINT])
    assert_has_result(lab, mode)


def test_the_shortest_program_keeps_its_status_every_time(lab):
    for _ in range(25):
        done = lab.truthprof("run", "--", sys.executable, "-ISc", "import posix; posix._exit(7)")
        assert done.returncode == 7
        assert "Too few samples" in done.stderr


@pytest.mark.parametrize(("source", "status"), [("", 0), ("def broken(:", 1)])
def test_a_program_that_does_nothing_gets_a_plain_explanation(lab, source, status):
    done = lab.call(*lab.run_command(source, "--rate", 100))
    assert done.returncode == status
    assert "Too few samples" in done.stderr
    assert ("SyntaxError" in done.stderr) == bool(status)


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the profiler", "to the group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1], ids=lambda number: number.name)
def test_a_signal_reaches_the_program_once(lab, send, number):
    recorder = lab.start_until_ready(*lab.run_command(PATIENT))
    send(recorder.pid, number)
    recording = Recording(lab.out, finish(recorder))
    assert (recording.done.returncode, recording.told) == (9, [number])
    assert recording.seconds()["busy"] > 0.15


def test_ctrl_c_on_a_terminal(lab):
    keyboard, terminal = pty.openpty()
    settings = termios.tcgetattr(terminal)
    recorder = lab.start_until_ready(
        *lab.run_command(PATIENT.replace("caught = []", "caught = []; assert input() == 'typed'")),
        stdin=terminal,
        stderr=terminal,
        preexec_fn=lambda: (fcntl.ioctl(0, termios.TIOCSCTTY, 0), os.write(keyboard, b"typed\n")),
    )
    os.write(keyboard, b"\x03")
    recording = Recording(lab.out, finish(recorder, None))
    assert (recording.done.returncode, recording.told) == (9, [signal.SIGINT])
    assert termios.tcgetattr(terminal) == settings
    assert b"samples" in os.read(keyboard, 10_000)
    os.close(keyboard)
    os.close(terminal)


def test_a_killed_recorder_leaves_the_program_running_and_the_file_readable(lab):
    recorder = lab.start_until_ready(*lab.run_command(ENDLESS))
    (program,) = children_of(*children_of(recorder.pid))
    eventually(lambda: lab.truthprof("report", lab.out).returncode == 0)
    eventually(lambda: Recording(lab.out).report()["elapsed"] > 1)
    written = Recording(lab.out).report()["elapsed"]
    recorder.kill()
    recorder.wait()
    time.sleep(0.3)
    os.kill(program, 0)
    report = Recording(lab.out).report()
    assert report["elapsed"] >= written
    assert not report["trust"]["complete"]


def test_a_killed_sampler_leaves_the_program_its_status(lab):
    recorder = lab.start_until_ready(*lab.run_command(PATIENT))
    eventually(lambda: lab.out.stat().st_size > 500)
    os.kill(*children_of(recorder.pid), signal.SIGKILL)
    time.sleep(0.2)
    recorder.terminate()
    done = finish(recorder)
    assert done.returncode == 9
    assert "sampler ended unexpectedly" in done.stderr


def test_a_full_disk_ends_the_recording_and_not_the_program(lab):
    own_mounts = ["unshare", "--user", "--map-root-user", "--mount"]
    need(lab.call(*own_mounts, "true").returncode == 0, "user namespaces")
    lab.write("import work\nwork.spin(3); print('finished')")
    script = f"mount -t tmpfs -o size=4k none small && {TRUTHPROF} run -o small/out.tprof app.py && cp small/* ."
    (lab.folder / "small").mkdir()
    recording = lab.recorded(lab.call(*own_mounts, "sh", "-c", script))
    assert recording.done.stdout == "finished\n"
    assert "No space left" in recording.done.stderr
    assert recording.seconds()["spin"] > 0


def test_duration_ends_the_recording_and_not_the_program(lab):
    recording = lab.profile("import work\nwork.spin(1.5); print('finished')", "--duration", 0.3)
    assert recording.done.stdout == "finished\n"
    assert 0.25 < recording.report()["elapsed"] < 1.2


def test_a_deadlock_shows_its_blocked_lines(lab):
    target = lab.target(
        """
        import threading, work
        left, right, met = threading.Lock(), threading.Lock(), threading.Barrier(2, work.ready)
        def take(first, second):
            with first:
                met.wait()
                second.acquire()
        threading.Thread(target=take, args=(left, right)).start()
        take(right, left)
        """
    )
    assert "second.acquire()" in lab.attach(target.pid).done.stderr


def test_a_report_that_nobody_reads_does_not_change_the_status(lab):
    reader, writer = os.pipe()
    os.close(reader)
    assert lab.call(*lab.run_command("import time; time.sleep(0.1); exit(4)"), stderr=writer).returncode == 4
    os.close(writer)


def test_an_earlier_recording_survives_every_failure(lab):
    lab.profile("import work; work.spin(0.1)")
    assert lab.out.stat().st_mode & 0o777 == 0o600
    earlier = lab.out.read_bytes()
    for mistake in [["run", "-o", lab.out, "typo.py"], ["run", "-o", lab.out, "--", "true"]]:
        assert_refused(lab.truthprof(*mistake), "typo.py|no Python")
        assert lab.out.read_bytes() == earlier
    for source in ["import missing", "import work; work.spin(0.8); exit(1)"]:
        lab.call(*lab.run_command(source))
        assert earlier in [path.read_bytes() for path in lab.folder.glob("*.tprof")]


def test_only_a_recording_is_ever_overwritten(lab):
    script = lab.write("print('precious')")
    assert_refused(lab.truthprof("run", "-o", "app.py", "app.py"), "not a recording")
    assert script.read_text() == "print('precious')"
    lab.profile("import work; work.spin(0.1)")
    assert_refused(lab.truthprof("export", lab.out, "-o", lab.out), "would be lost")
    assert "again" in lab.profile("import work\ndef again(): work.spin(0.1)\nagain()").seconds()
    assert [path.name for path in lab.folder.glob("*.tprof")] == ["out.tprof"]
