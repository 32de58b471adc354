"""The live view, and how all output behaves in narrow terminals, in pipes and without colour."""

import re
import signal
import sys

import pytest
from harness import TRUTHPROF, Recording, assert_refused, program
from terminal import Terminal

SERVER = """
import json, threading, time, work

def encode():
    while True:
        json.dumps(list(range(300)), indent=1)

def doze():
    while True:
        time.sleep(0.01)

threading.Thread(target=doze, name="dozer\\x1b[31m[b]", daemon=True).start()
work.ready()
encode()
"""
BRIEF = "import time\ntime.sleep(0.15); a_long_name = 'that makes this line too wide for a narrow terminal to hold'\n"


def test_top_filters_drills_down_and_saves(lab):
    target = lab.target(SERVER)
    terminal = Terminal(lab, TRUTHPROF, "top", target.pid, rows=80)  # Room for every line that the encoder runs.
    terminal.wait_for(r"\d+% (±|\+)[\d.]+.*app.py:5 +json.dumps")
    terminal.wait_for(r"\d+% (±|\+)[\d.]+.*dozer\\x1b\[31m\[b\]")
    terminal.press("/")
    terminal.wait_for("Only stacks")
    terminal.press("doze\r")
    terminal.wait_for(r"in /doze[\s\S]*time.sleep", absent="MainThread")
    terminal.press("\x1b")
    terminal.wait_for("json.dumps", absent="in /doze")
    terminal.press("m")
    terminal.wait_for("cpu · whole run")
    terminal.press("\r")
    terminal.wait_for(r"in encode app.py:5[\s\S]*<module> +app.py:13")
    terminal.press("s")
    terminal.wait_for(f"saved as process_{target.pid}.tprof")
    terminal.press("q")
    assert terminal.finish() == 0
    assert target.poll() is None
    (saved,) = lab.folder.glob("*.tprof")
    assert Recording(saved).report()["trust"]["complete"]
    assert {"encode", "doze"} <= Recording(saved).seconds().keys()


def test_top_ends_with_its_process_and_prints_to_a_pipe(lab):
    target = lab.target(SERVER)
    assert "json.dumps" in lab.truthprof("top", target.pid, "--duration", 0.5).stdout
    terminal = Terminal(lab, TRUTHPROF, "top", target.pid, columns=50, rows=15)
    terminal.wait_for("samples ·")
    target.kill()
    assert terminal.finish() == 0
    assert not list(lab.folder.glob("*.tprof"))
    assert_refused(lab.truthprof("top", "missing.tprof"), "cannot read missing.tprof")


def test_top_browses_another_profilers_file(lab):
    terminal = Terminal(lab, TRUTHPROF, "top", lab.write("main;parse 70\nmain;render 30\n", "other.folded"))
    terminal.wait_for(r"70% +parse")
    terminal.press("\x03")
    assert terminal.finish() == 0


LIVE = """
import signal, sys, time; signal.signal(signal.SIGINT, signal.default_int_handler)
print("is a terminal:", sys.stdout.isatty())
for number in range(3000): print("line", number)
try:
    while True: time.sleep(0.01)
except KeyboardInterrupt:
    print("interrupted")
    sys.exit(7)
"""


@pytest.mark.parametrize("ending", ["Ctrl-C in the view", "Ctrl-C after it", "TERM"])
def test_run_live_keeps_the_programs_output_and_status(lab, ending):
    terminal = Terminal(lab, *lab.run_command(LIVE, "--live"))
    terminal.wait_for(r"app.py:5[\s\S]*line 2999")
    if ending == "Ctrl-C after it":
        terminal.press("q")
        terminal._read_until(lambda: b"\x1b[?1049l" in terminal.received and "line 2999" in terminal.after_the_view)
    terminal.process.terminate() if ending == "TERM" else terminal.press("\x03")
    assert terminal.finish() == (-signal.SIGTERM if ending == "TERM" else 7)
    printed = "is a terminal: True\r\n" + "".join(f"line {number}\r\n" for number in range(3000))
    assert printed in terminal.after_the_view
    assert terminal.after_the_view.count("interrupted\r\n") == (ending != "TERM")
    assert "samples ·" in terminal.after_the_view
    assert Recording(lab.out).report()["trust"]["complete"]


def test_run_live_passes_input_on_once_it_is_closed(lab):
    terminal = Terminal(lab, *lab.run_command("print('got', input('name? '))", "--live"))
    terminal.wait_for(r"Quit")
    terminal.press("q")
    terminal._read_until(lambda: b"\x1b[?1049l" in terminal.received and "name?" in terminal.after_the_view)
    terminal.press("Ada\r")
    assert terminal.finish() == 0
    assert "name? Ada\r\ngot Ada\r\n" in terminal.after_the_view


def test_run_live_without_a_terminal_just_runs(lab):
    done = lab.profile("print('hello')", "--live").done
    assert done.stdout == "hello\n"
    assert "no live view" in done.stderr


@pytest.mark.parametrize("options", [[], ["--by", "line"]])
def test_a_narrow_terminal_loses_nothing(lab, options):
    lab.profile(BRIEF)
    terminal = Terminal(lab, TRUTHPROF, "report", lab.out, *options, columns=40, rows=200)
    assert terminal.finish() == 0
    assert "…" not in terminal.text
    assert "toowideforanarrowterminaltohold" in "".join(terminal.text.split())
    assert re.search(r"\d+% (±|\+)[\d.]+", terminal.text)


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_no_color(lab, no_colour):
    lab.profile(BRIEF)
    terminal = Terminal(lab, TRUTHPROF, "report", lab.out, NO_COLOR=no_colour)
    assert terminal.finish() == 0
    assert bool(re.search(rb"\x1b\[(\d+;)*3\d[;m]", terminal.received)) != bool(no_colour)


@pytest.mark.parametrize("command", ["report {} --by function --limit 0", "report {} --html -", "diff {0} {0} --json"])
def test_a_pipe_that_closes_early_raises_nothing(lab, command):
    file = lab.write("".join(f"main;function_{number} {number + 1}\n" for number in range(5000)), "wide.folded")
    done = lab.call("sh", "-c", f"truthprof {command.format(file)} | head -c 1")
    assert (len(done.stdout), done.stderr) == (1, "")
    assert "\x1b" not in lab.truthprof("report", file).stdout


def test_completion_in_bash(lab):
    lab.write("", "some.tprof")
    terminal = Terminal(lab, program("bash"), "--norc", PS1="ready> ")
    terminal.press('eval "$(truthprof completion bash)"\r')
    terminal.press("truthprof rep\tsom\t--b\tla\t")
    terminal.wait_for("ready> truthprof report some.tprof --by label")


def test_importing_it_loads_nothing_else(lab):
    script = "import sys; before = set(sys.modules); import truthprof; print(set(sys.modules) - before)"
    assert lab.call(sys.executable, "-c", script).stdout == "{'truthprof'}\n"
