"""The agent's accuracy and cost, and the speed of a query over a large fleet.

python benchmarks/fleet.py [accuracy] [soak] [budget] [day]
"""

import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median

import numpy as np
from common import ROOT, TRUTHPROF, describe_machine, finish, judge

from truthprof.fleet.clickhouse.schema import DAY, HOUR, TABLES
from truthprof.fleet.folder import Folder
from truthprof.fleet.stores import open_store

sys.path.append(str(ROOT / "tests"))
from made_up import made_up_window
from servers import debian_servers

SERVICE = ROOT / "tests/programs/service.py"
FUNCTIONS = ("parse", "render", "save", "rest")
#: Of each version, the factor by which `parse` is slower. Each host has five processes, and a budget of its own.
VERSIONS, BUDGETS = {"1": 1, "2": 1.5}, (0.05, 0.1, 0.2, 0.5)
HOSTS, SERVICES_ON_A_HOST = 1000, 3


def start(*command, **environment):
    process = subprocess.Popen(list(map(str, command)), env=os.environ | environment, stdout=subprocess.PIPE)
    cleanup.callback(lambda: (process.kill(), process.wait()))
    return process


def start_service(log, busy, version="1"):
    process = start(sys.executable, SERVICE, log, busy, VERSIONS[version], TRUTHPROF_VERSION=version)
    process.stdout.readline()
    return f"--pid={process.pid}"


def truthprof(*arguments):
    return subprocess.run([TRUTHPROF, *map(str, arguments)], capture_output=True, check=True).stdout


def windows():
    return [Folder(Path("store")).read(path.name) for path in sorted(Path("store").glob("*.tprof"))]


def accuracy():
    agents, logs = [], {}
    for host, budget in enumerate(BUDGETS):
        own = {f"{host}-{number}.log": (str(host), str(1 + (host + number) % 2)) for number in range(5)}
        pids = [start_service(log, 0.02, version) for log, (_, version) in own.items()]
        agents.append([*pids, f"--budget={budget}", f"--label=host={host}"])
        logs |= own
    for agent in [start(TRUTHPROF, "agent", "--store=store", "--duration=600", *options) for options in agents]:
        agent.wait()
    time.sleep(1)
    stored = [(window.label_sets[-1]["host"], window) for window in windows()]
    clocks = {log: [json.loads(line) for line in Path(log).read_text().splitlines()] for log in logs}

    def truth(function, since, until, labels):
        """By the processes' own clocks, over the windows that the query takes."""
        seconds = 0
        for log, (host, version) in logs.items():
            if labels.items() <= {"host": host, "version": version}.items():
                times, spent = zip(*((at, spent.get(function, 0)) for at, spent in clocks[log]), strict=True)
                spans = [(w.started, w.ended) for of, w in stored if of == host and since < w.ended <= until]
                seconds += np.diff(np.interp(spans, times, spent)).sum()
        return seconds

    def estimates(since, until, labels, output="out.tprof"):
        options = [f"--label={key}={value}" for key, value in labels.items()]
        options += [f"--since={datetime.fromtimestamp(since)}", f"--until={datetime.fromtimestamp(until)}"]
        truthprof("query", "--store=store", "-o", output, *options)
        report = json.loads(truthprof("report", output, "--json"))
        for row in report["rows"]:
            if row["function"] in FUNCTIONS:
                yield row, truth(row["function"], since, until, labels), report["total"]

    # The cuts fall between the ends of windows.
    began = int(min(window.started for _, window in stored))
    cuts, whole = [began, *range(began + 130, began + 600, 120), began + 700], (began, began + 700)
    groups = [{}, *({"version": v} for v in VERSIONS), *({"host": str(host)} for host in range(len(BUDGETS)))]
    cases = itertools.product([whole, *itertools.pairwise(cuts)], groups)
    covered = [r["low"] <= real <= r["high"] for span, labels in cases for r, real, _ in estimates(*span, labels)]
    judge(f"intervals that miss the truth, of {len(covered)}", 100 * (1 - np.mean(covered)), 10, "%")
    [(row, real, total)] = [found for found in estimates(*whole, {}) if found[0]["function"] == "parse"]
    judge(f"error for `parse`, which took {real / total:.1%}", 100 * abs(row["inclusive"] - real) / total, 2, " points")
    judge("half of its interval", 50 * (row["high"] - row["low"]) / total, 2, " points")
    for version in VERSIONS:
        truthprof("query", "--store=store", f"--label=version={version}", "-o", f"{version}.tprof")
    changes = json.loads(truthprof("diff", "1.tprof", "2.tprof", "--json"))["changes"]
    print("changes:", [(change["function"], round(change["change"], 4)) for change in changes])
    judge("planted regressions missed", not any(c["function"] == "parse" and c["low"] > 0 for c in changes), 0)


def kernel_seconds(pid, field):
    """Field 0 is time on a CPU, and 1 is time waiting for one."""
    return sum(int(path.read_text().split()[field]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def soak():
    agent = start(TRUTHPROF, "agent", "--store=store", *(start_service(os.devnull, 0.01) for _ in range(50)))
    cpu, megabytes = [], []
    for _ in range(21):
        time.sleep(60 if cpu else 5)
        pids = [agent.pid, *Path(f"/proc/{agent.pid}/task/{agent.pid}/children").read_text().split()]
        cpu.append(sum(kernel_seconds(pid, 0) for pid in pids))
        sizes = [re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1] for pid in pids]
        megabytes.append(sum(map(int, sizes)) * 1024 / 1e6)
    shares = np.diff(cpu) / 60 * 100
    print("% of a core, by minute:", shares.round(2), "\nMB:", np.round(megabytes, 1))
    judge("agent and sampler", shares.mean(), 3, "% of a core")
    judge("their memory", max(megabytes), 150, " MB")
    judge("its growth after five minutes", megabytes[-1] - megabytes[5], 2, " MB")
    judge("sampling, of the targets' time", 100 * np.mean([w.provenance.cost for w in windows()]), 0.2, "%")
    sizes = [path.stat().st_size for path in Path("store").glob("*.tprof")]
    print(f"a window has {median(w.keys.shape[1] for w in windows()):.0f} rows, in {median(sizes) / 1e3:.1f} kB")


def budget():
    """The hardest case: one process that is always busy gets all of the sampler's attention."""
    target, waits = start(sys.executable, "-c", "while True: pass"), []
    for watched in (False, True):
        if watched:
            start(TRUTHPROF, "agent", "--store=store", f"--pid={target.pid}")
            time.sleep(3)
        before = kernel_seconds(target.pid, 1)
        time.sleep(seconds := 60 if watched else 20)
        waits.append(100 * (kernel_seconds(target.pid, 1) - before) / seconds)
    judge(f"time that the kernel kept it waiting, beyond {waits[0]:.2f}% alone", waits[1] - waits[0], 0.2, "%")


def day():
    """One minute is delivered as agents do it. The database copies it to the others, with new ids and new luck."""
    [server] = debian_servers(Path.cwd(), 1)
    cleanup.callback(server.kill)
    store, now = open_store(address := f"clickhouse://{server.host}"), time.time()
    busy_before = kernel_seconds(server.process.pid, 0)
    for host in range(HOSTS):
        services = [f"service{(host + number) % 20}" for number in range(SERVICES_ON_A_HOST)]
        labels = [{"service": service, "host": f"host{host}", "version": str(host % 2)} for service in services]
        store.deliver(made_up_window(host, now - 120, labels, samples=100, stacks=3000, depth=20))
    print(f"a window takes the server {1e3 * (kernel_seconds(server.process.pid, 0) - busy_before) / HOSTS:.1f} ms")
    moved = "(time - 60 * minute)"
    changed = {"time": moved, "hour": f"intDiv({moved}, {HOUR})", "started": "started - 60 * minute"}
    changed |= {"id": "id + minute * 1000003", "level": "floor(log2(importance * 4294967296 / (rand() + 1)))"}
    for table, (columns, _) in TABLES.items():
        names = [column.split()[0] for column in columns.split(", ")]
        if "time" not in names:
            server.sql(f"INSERT INTO truthprof.{table} SELECT day - 1, {', '.join(names)} FROM truthprof.{table}")
            continue
        server.sql(f"CREATE TABLE {table} ENGINE = Memory AS SELECT * FROM truthprof.{table}")
        values = ", ".join([f"intDiv({moved}, {DAY})", *(changed.get(name, name) for name in names)])
        for first in range(1, 1440, 10):
            minutes = list(range(first, min(first + 10, 1440)))
            server.sql(f"INSERT INTO truthprof.{table} SELECT {values} FROM {table} ARRAY JOIN {minutes} AS minute")
    parts = "SELECT sum(rows), sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'truthprof'"
    rows, size = map(int, server.sql(parts).split())
    print(f"{rows / 1e6:.0f} million rows in {size / 1e9:.1f} GB")
    for options in [[], ["--by=version"], ["--by=host"], ["--label=service=service3"], ["--label=host=host7"]]:
        began = time.monotonic()
        truthprof("query", "--store", address, "--since=25h", "-o", "day.tprof", *options)
        judge(" ".join(["query", *options]), time.monotonic() - began, 5, " s")


describe_machine()
for part in (accuracy, soak, budget, day):
    if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.ExitStack() as cleanup:
            part()
finish()
