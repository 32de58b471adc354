"""The agent, on processes that each test starts."""

import json
import os
import re
import secrets
import signal
import sys
import time
from pathlib import Path

import pytest
from harness import ROOT, TRUTHPROF, Recording, assert_refused, children_of, eventually, finish, interpreter, need

SERVICE = ROOT / "tests/programs/service.py"
PROBED = """
    import time, truthprof, work
    truthprof.offer_heap()
    sent, kept = truthprof.Event("sent", unit="bytes"), []
    def send():
        sent.record(1 << 20)
    def churn():
        return bytes(1 << 20)
    def hoard():
        kept.append(bytes(50 << 20))
    work.ready()
    while work.wait_for_test():
        hoard()
        for _ in range(40):
            send(), churn(), time.sleep(0.01)
        work.ready()
"""


def start_agent(lab, *options):
    agent = lab.start(TRUTHPROF, "agent", "--store", "store", "--window", 1, "--budget", 2, *options)
    assert "sampling into store" in agent.stderr.readline()
    return agent


def windows(lab):
    return sorted((lab.folder / "store").glob("*.tprof"))


def after_windows(lab, count):
    wanted = len(windows(lab)) + count
    eventually(lambda: len(windows(lab)) >= wanted)


def stop(agent, ending=signal.SIGTERM):
    os.killpg(agent.pid, ending)
    done = finish(agent)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done


def query(lab, *options):
    return lab.recorded(lab.truthprof("query", "--store", "store", "-o", lab.out, *options))


def test_processes_at_different_rates_add_up_to_the_truth(lab):
    """Each is watched for a fifth of the time, and the agents' budgets differ tenfold."""
    agents = []
    for budget in (0.5, 5):
        lab.environment["TRUTHPROF_VERSION"] = str(budget)
        pids = [lab.start_until_ready(sys.executable, SERVICE, f"{budget}-{n}.log", 0.02).pid for n in range(5)]
        agents.append([*(f"--pid={pid}" for pid in pids), "--budget", budget, "--duration", 5, "--window", 2])
    for agent in [start_agent(lab, *options) for options in agents]:
        assert "of 5 processes" in finish(agent).stderr
    result = query(lab, "--by", "version")
    by_label = result.seconds("--by", "label")
    assert [by_label["version=0.5"], by_label["version=5"]] == pytest.approx([25, 25], rel=0.15)
    logs = [json.loads(path.read_text().splitlines()[-1])[1] for path in lab.folder.glob("*.log")]
    report = result.report()
    for row in report["rows"]:
        if row["function"] in logs[0]:
            truth = sum(log[row["function"]] / sum(log.values()) for log in logs) / len(logs) * report["total"]
            # Twice the interval is four standard errors.
            assert 2 * row["low"] - row["inclusive"] < truth < 2 * row["high"] - row["inclusive"]
            assert row["high"] - row["low"] < 0.5 * report["total"]
    assert {row["function"] for row in report["rows"]} > {"parse", "render", "rest"}


def test_it_follows_processes_that_come_and_go_and_records_no_values(lab):
    token = secrets.token_hex(8)
    source = """
        import os, subprocess, sys, time, work
        def {name}():
            time.sleep(60)
        if sys.argv[1] == "parent":
            subprocess.Popen([sys.executable, "child.py", "nothing that matches"])
        work.ready()
        {name}()
    """
    for name in ("first", "second", "child", "stranger"):
        lab.write(source.format(name=name), f"{name}.py")
    lab.environment |= {"DATABASE": f"password-{token}", "OTEL_RESOURCE_ATTRIBUTES": "a=b,service.version=1.2"}
    first = lab.start_until_ready(sys.executable, "first.py", token)
    lab.start_until_ready(sys.executable, "stranger.py", "other")
    agent = start_agent(lab, "--match", token, "--label", "zone=a=b")
    after_windows(lab, 1)
    assert query(lab).seconds()["first"] > 0  # While it writes.
    first.kill()
    lab.start_until_ready(interpreter("3.14"), "second.py", "parent", token)
    after_windows(lab, 3)
    sockets = {path.readlink().name for path in Path(f"/proc/{agent.pid}/fd").iterdir()}
    ports = "".join(path.read_text() for path in Path("/proc/net").glob("[tu][cd]p*"))
    assert not sockets & {f"socket:[{line.split()[9]}]" for line in ports.splitlines() if len(line.split()) > 9}
    stop(agent, signal.SIGINT)
    result = query(lab, "--by", "service", "--by", "host", "--by", "version", "--label", "zone=a=b")
    assert {"first", "second", "child"} <= result.seconds().keys() and "stranger" not in result.seconds()
    assert {"version=1.2", f"host={os.uname().nodename}"} <= result.seconds("--by", "label").keys()
    for window in windows(lab):
        assert token not in Recording(window).output("report", "--json", "--by", "label")


def test_it_ends_with_its_processes_and_its_sampler_with_it(lab):
    target = lab.target("import work\nwork.ready()\nwork.wait_for_test()\nprint('unharmed')")
    killed, left = (start_agent(lab, "--pid", target.pid) for _ in range(2))
    after_windows(lab, 1)
    [sampler] = children_of(killed.pid)
    killed.kill()
    finish(killed)
    eventually(lambda: not (stat := Path(f"/proc/{sampler}/stat")).exists() or " Z " in stat.read_text())
    assert finish(target, "\n").stdout == "unharmed\n"
    assert finish(left).returncode == 0


@pytest.mark.parametrize("container", [[], ["unshare", "--pid", "--net", "--mount-proc", "--fork", "--kill-child"]])
def test_it_hears_events_and_an_offered_heap(lab, container):
    need(not container or os.getuid() == 0, "root")
    target = lab.start_until_ready(*container, sys.executable, lab.write(PROBED))
    pid = children_of(target.pid)[0] if container else target.pid
    for _ in range(1 + (not container)):  # A later agent is served too.
        for window in windows(lab):
            window.unlink()
        agent = start_agent(lab, "--pid", target.pid, "--budget", 10)
        eventually(lambda: "truthprof" in Path(f"/proc/{pid}/maps").read_text().partition("memfd:")[2])
        after_windows(lab, 3)
        print(file=target.stdin, flush=True)
        assert target.stdout.readline() == "ready\n"
        after_windows(lab, 2)
        stop(agent)
        result = query(lab)
        assert result.seconds("--metric", "sent")["send"] == pytest.approx(40 << 20, rel=0.3)
        allocated = result.seconds("--metric", "alloc")
        assert allocated["churn"] == pytest.approx(40 << 20, rel=0.3)
        assert allocated["hoard"] == pytest.approx(50 << 20, rel=0.01)
        assert Recording(windows(lab)[-1]).seconds("--metric", "live")["hoard"] == pytest.approx(50 << 20, rel=0.05)
        assert 0 < result.seconds("--metric", "live")["hoard"] < 45 << 20  # The mean over the whole period.


def test_modules_that_come_and_go_never_end_its_sampling(lab):
    target = lab.target(
        """
        import gc, itertools, os, work
        work.ready()
        for n in itertools.takewhile(lambda _: not os.path.exists("enough"), itertools.count()):
            exec(compile(f"def made_{n}():\\n for _ in range(40000): pass\\nmade_{n}()", f"gone_{n}.py", "exec"), {})
            gc.collect(0)
        def last(): work.wait_for_test()
        last()
        """
    )
    agent = start_agent(lab, "--pid", target.pid, "--budget", 10)
    after_windows(lab, 1)
    (lab.folder / "enough").touch()
    after_windows(lab, 1)
    stop(agent)
    query(lab).assert_names_discarded_modules(more_than=20)


def test_forks_under_an_offered_heap_neither_hang_nor_count_twice(lab):
    target = lab.target(
        """
        import os, threading, time, truthprof, warnings, work
        warnings.simplefilter("ignore")
        truthprof.offer_heap()
        def churn():
            while True: bytes(100_000), time.sleep(0.0001)
        def inherited(): return bytes(40_000_000)
        def child(): return bytes(1_000_000)
        threading.Thread(target=churn, daemon=True).start()
        work.ready(), work.wait_for_test()
        kept = inherited()
        work.tell([os.waitpid(os.fork() or os._exit(not child()), 0)[1] for _ in range(100)])
        """
    )
    agent = start_agent(lab, "--pid", target.pid, "--budget", 10)
    eventually(lambda: windows(lab) and "alloc" in Recording(windows(lab)[-1]).report()["metrics"])
    assert json.loads(finish(target, "\n").stdout) == [0] * 100
    lab.recorded(finish(agent))
    assert query(lab).seconds("--metric", "alloc")["inherited"] == pytest.approx(40e6, rel=0.01)


def test_a_cgroup_chooses_and_names_its_processes(lab):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [place for _, place, kind, *_ in mounts if kind == "cgroup2" and os.access(place, os.W_OK)]
    if not roots:
        pytest.skip("no cgroup can be made here")
    container = secrets.token_hex(32)
    (inner := Path(roots[0], f"truthprof-{container[:8]}", f"docker-{container}.scope")).mkdir(parents=True)
    inside, _ = (lab.target("import work\nwork.ready()\nwork.wait_for_test()") for _ in range(2))
    try:
        (inner / "cgroup.procs").write_text(str(inside.pid))
        assert "of 1 process" in finish(start_agent(lab, "--cgroup", inner.parent, "--duration", 1)).stderr
    finally:
        finish(inside, "\n")
        inner.rmdir()
        inner.parent.rmdir()
    assert f"container={container[:12]}" in query(lab, "--by", "container").seconds("--by", "label")


def test_all_means_all_that_it_can_see(lab):
    """In a PID namespace, which holds nothing but what this test starts."""
    need(os.getuid() == 0, "root")
    lab.write("import time\ndef nap(): time.sleep(60)\nnap()")
    script = f"{sys.executable} app.py & sleep 60 & {TRUTHPROF} agent --all --store store --duration 2 --window 1"
    done = lab.call("unshare", "--pid", "--mount-proc", "--fork", "sh", "-c", script)
    assert re.search("windows? of 1 process\n", done.stderr), done.stderr
    assert query(lab).seconds()["nap"] > 0.5


def test_a_folder_keeps_to_its_limits(lab):
    target = lab.target("import work\nwork.ready()\nwork.wait_for_test()")
    agent = start_agent(lab, "--pid", target.pid, "--keep", "1h")
    [old] = eventually(lambda: windows(lab))[:1]
    stop(agent)
    os.utime(old, (0, time.time() - 7200))
    (mine := lab.folder / "store/mine.tprof").write_bytes(old.read_bytes())
    os.utime(mine, (0, 0))
    finish(start_agent(lab, "--pid", target.pid, "--keep", "1h", "--duration", 0.5))
    assert mine.exists() and not old.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("agent", "choose processes"),
        ("agent --pid 4194304", "no such process"),
        ("agent --match ( ", "not a regular expression"),
        ("agent --match ^$^never --budget 0", "budget"),
        ("agent --match ^$^never --store app.py/x", "cannot write in"),
        ("agent --match ^$^never --store store --duration 0.2", "no Python process was found"),
        ("query --store missing", "cannot read missing"),
        ("query --store . --since yesterday", "neither an age"),
        ("query --store . --since 1h --until 2h", "must be before"),
        ("query --store .", "holds no samples"),
    ],
)
def test_bad_input_is_refused(lab, arguments, cause):
    lab.write("")
    assert_refused(lab.truthprof(*arguments.split()), cause)
