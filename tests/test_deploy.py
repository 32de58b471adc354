"""The capabilities in deploy/ are enough to profile another user's process, and none of them can be spared."""

import os
import re
import sys

import pytest
from harness import ROOT, TRUTHPROF, UNPRIVILEGED, assert_refused, need, program

UNIT, DAEMON_SET = ((ROOT / "deploy" / name).read_text() for name in ["truthprof-agent.service", "daemonset.yaml"])
SLEEPER = """
    import time, work
    def nap():
        work.ready()
        time.sleep(600)
    nap()
"""


def of_unit(setting):
    return {name.removeprefix("CAP_") for name in re.search(rf"^{setting}=(.*)", UNIT, re.MULTILINE)[1].split()}


def of_daemon_set():
    return set(re.findall(r"^ +- ([A-Z_]+)\b", DAEMON_SET, re.MULTILINE))


def listed(capabilities):
    return ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])


def as_in_a_pod(capabilities):
    return ["--inh-caps=-all", f"--bounding-set={listed(capabilities)}"]


def as_under_systemd(capabilities):
    sets = [f"--{kind}={listed(capabilities)}" for kind in ["bounding-set", "inh-caps", "ambient-caps"]]
    return ["--reuid=61234", "--regid=61234", "--clear-groups", *sets]


@pytest.fixture
def attach(lab):
    need(os.getuid() == 0, "root")
    target = lab.start_until_ready(*UNPRIVILEGED, sys.executable, lab.write(SLEEPER))
    lab.folder.chmod(0o777)
    command = [TRUTHPROF, "attach", target.pid, "-o", lab.out, "--duration", 0.2]
    return lambda privileges: lab.call(program("setpriv"), "--no-new-privs", *privileges, *command)


def system_calls(recording):
    return " ".join(recording.seconds("--by", "syscall"))


def test_both_files_grant_the_two_capabilities_that_are_tested_here():
    both = {"SYS_PTRACE", "DAC_READ_SEARCH"}
    assert of_unit("AmbientCapabilities") == of_unit("CapabilityBoundingSet") == of_daemon_set() == both


@pytest.mark.parametrize(
    "privileges", [as_under_systemd(of_unit("AmbientCapabilities")), as_in_a_pod(of_daemon_set())], ids=["unit", "pod"]
)
def test_they_are_enough(lab, attach, privileges):
    recording = lab.recorded(attach(privileges))
    assert "nap" in recording.seconds()
    assert "nanosleep" in system_calls(recording)


def test_nothing_is_read_without_sys_ptrace(attach):
    assert_refused(attach(as_in_a_pod(of_daemon_set() - {"SYS_PTRACE"})), "another user.*CAP_SYS_PTRACE")


def test_waits_have_no_cause_without_dac_read_search(lab, attach):
    recording = lab.recorded(attach(as_in_a_pod(of_daemon_set() - {"DAC_READ_SEARCH"})))
    assert "nap" in recording.seconds()
    assert "nanosleep" not in system_calls(recording)
