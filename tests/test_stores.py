"""A folder, Debian's ClickHouse, two shards of it and a current engine must all give the same answers."""

import itertools
import json
import signal
import sys
import time
from dataclasses import replace

import pytest
from harness import ROOT, TRUTHPROF, Recording, assert_refused, eventually, finish
from made_up import made_up_window
from servers import PASSWORD, Proxy, current_engine, debian_servers

from truthprof.errors import TruthprofError
from truthprof.fleet.destination import Rejected
from truthprof.fleet.folder import Folder, Limits, name_of
from truthprof.fleet.question import Question
from truthprof.fleet.spool import Spool
from truthprof.fleet.stores import open_store
from truthprof.model.tally import Tally

NOW, DAY = time.time(), 86400
HOSTILE = "x'); DROP TABLE truthprof.samples; -- \\ \"\n\t\0`{a:String}` é"
LABELS = [
    {"service": "shop", "version": "1", "host": "a"},
    {"service": "shop", "version": "2", "host": "b", "route": HOSTILE},
    {"service": "shop", "version": "2", "host": "b", "route": "/cart"},
    {"service": HOSTILE, "host": "b"},
]
WINDOWS = [made_up_window(seed, NOW - 5 * 3600 * (seed + 1), LABELS) for seed in range(8)]
EVERYTHING = Question(0, NOW + DAY, {}, ["service"])
QUESTIONS = [
    EVERYTHING,
    Question(NOW - DAY, NOW - 7 * 3600, {}, ["host", "version"]),
    Question(0, NOW, {"version": "2"}, ["service"]),
    Question(0, NOW, {"service": HOSTILE}, ["host"]),
    Question(0, NOW, {"route": HOSTILE, "host": "b"}, []),
]
ROOMY = Limits(DAY, 1 << 30)
databases = (f"db{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    servers = debian_servers(tmp_path_factory.mktemp("clickhouse"), 2)
    yield servers
    for server in servers:
        server.kill()


@pytest.fixture(params=["one server", "two shards", "chdb"])
def address(request, tmp_path):
    if request.param == "chdb":
        server = current_engine(tmp_path)
        request.addfinalizer(server.kill)
        return f"clickhouse://{server.host}"
    first, second = request.getfixturevalue("shards")
    if request.param == "one server":
        return f"clickhouse://{first.host}/{next(databases)}"
    return f"clickhouse://{first.host},{second.host}/{next(databases)}?cluster=pair"


def filled(store, windows):
    for window in windows:
        store.deliver(window)
    return store


def folder_of(path, windows):
    (folder := Folder(path / "folder")).create()
    return filled(folder, windows)


def figures(store, question=EVERYTHING, **options):
    """Every estimate, with its bounds."""
    profile = store.ask(question, **options).digest("").profile()
    found = {"elapsed": profile.elapsed, "held": float((profile.samples.holder >= 0).sum())}
    for metric, grouping in itertools.product(profile.units, ["function", "label", "state"]):
        for row in Tally(profile, metric).rows(grouping):
            found |= {(metric, *row[:3], bound): value for bound, value in row.inclusive._asdict().items()}
    return found


def assert_same(store, folder, question=EVERYTHING):
    assert figures(store, question) == pytest.approx(figures(folder, question), rel=1e-4, abs=1e-3)


def test_every_store_gives_the_folders_answers(address, tmp_path):
    store, folder = filled(open_store(address), WINDOWS), folder_of(tmp_path, WINDOWS)
    # Again, as after a lost answer; in a cluster, at the other shard.
    hosts = address.split("/")[2]
    filled(open_store(address.replace(hosts, ",".join(hosts.split(",")[::-1]))), WINDOWS[:3])
    for question in QUESTIONS:
        assert_same(store, folder, question)
    assert ("wall", f"service={HOSTILE}", "", 0, "value") in figures(store)
    assert store.ask(Question(0, NOW, {"service": "shop' OR '1'='1"}, [])).digest("") is None

    # A random tenth of the rows has wider intervals, which still hold what all of them say.
    whole, part = figures(store), figures(store, most_rows=100)
    names = [key[:-1] for key in part if key[-1] == "value" and key[0] in ("wall", "cpu")]
    covered = [part[*name, "low"] <= whole[*name, "value"] <= part[*name, "high"] for name in names]
    assert part != whole and len(names) > 50 and sum(covered) > 0.85 * len(names)


def test_both_shards_hold_data_and_a_stack_is_stored_once(shards):
    database = next(databases)
    address = f"clickhouse://{shards[0].host},{shards[1].host}/{database}?cluster=pair"
    windows = [replace(WINDOWS[0], id=number << 32 | number) for number in range(4)]
    for window in windows:  # As from four hosts.
        open_store(address).deliver(window)
    for shard in shards:
        assert shard.sql(f"SELECT uniqExact(id) FROM {database}.windows") == "2"
        stacks = len(set(WINDOWS[0].keys[1].tolist()))
        assert shard.sql(f"SELECT count() FROM {database}.stacks FINAL") == str(stacks)


def test_old_days_are_dropped_and_a_newer_schema_is_refused(shards):
    address = f"clickhouse://{shards[0].host}/{(database := next(databases))}"
    old = made_up_window(99, NOW - 10 * DAY, LABELS)
    assert filled(open_store(address), [old, WINDOWS[0]]).ask(EVERYTHING).digest("").started == old.started
    filled(open_store(f"{address}?keep=5"), WINDOWS[1:2])
    assert open_store(address).ask(EVERYTHING).digest("").started == WINDOWS[1].started
    with pytest.raises(Rejected, match="5 days"):
        open_store(address).deliver(old)
    shards[0].sql(f"INSERT INTO {database}.schema VALUES (2, 5, 1e10)")
    for use in (lambda store: store.deliver(WINDOWS[0]), lambda store: store.ask(EVERYTHING)):
        with pytest.raises(TruthprofError, match="schema version 2"):
            use(open_store(address))


def test_each_window_arrives_once_through_any_fault(shards, tmp_path):
    faults = [429, 500, "half", "lose the answer"]
    proxy = Proxy(shards[0], lambda target: faults.pop() if faults and ".samples" in target else None)
    store, said = open_store(f"clickhouse://{proxy.host}/{next(databases)}"), []
    (waiting := Folder(tmp_path / "spool")).create()
    spool = Spool(waiting, ROOMY, store, [], said.append)
    for window in WINDOWS:
        spool.add(window)
    eventually(lambda: not list(waiting.path.glob("*.tprof")))
    assert (spool.close(10), spool.dropped, faults, len(said)) == (0, 0, [], 1)
    assert_same(store, folder_of(tmp_path, WINDOWS))
    proxy.close()


def test_each_window_arrives_once_though_the_agent_and_the_store_are_killed(lab, shards):
    server, stalling = shards[1], [True]
    proxy = Proxy(server, lambda target: "stall" if stalling and ".samples" in target else None)
    address = f"clickhouse://{proxy.host}/{next(databases)}"
    target = lab.start_until_ready(sys.executable, ROOT / "tests/programs/service.py", "log", 0.2)
    command = [TRUTHPROF, "agent", "--pid", target.pid, "--store", address, "--spool", "spool", "--window", 1]
    spool, kept = lab.folder / "spool", {}

    def spooled():
        kept.update({path.name: Folder(spool).read(path.name) for path in spool.glob("*.tprof")})
        return len(kept)

    agent = lab.start(*command, "--label", f"team={HOSTILE.replace(chr(0), '')}")
    eventually(lambda: proxy.stalled.is_set() and spooled() >= 2)  # It samples on while the store stalls.
    agent.send_signal(signal.SIGKILL)
    finish(agent)
    server.kill()
    stalling.clear()
    done = lab.call(*command, "--duration", 1)
    assert done.returncode == 0 and f"{spooled()} still waiting" in done.stderr, done.stderr
    server.start()
    server.wait()
    until = time.time()
    done = lab.call(*command, "--duration", 2.5, "--window", 10)
    assert done.returncode == 0 and "waiting" not in done.stderr and not list(spool.glob("*.tprof")), done.stderr
    assert_same(open_store(address), folder_of(lab.folder, kept.values()), Question(0, until, {}, ["team"]))
    proxy.close()


def test_a_full_spool_drops_the_oldest_and_says_so(shards, tmp_path):
    down = [True]
    proxy = Proxy(shards[0], lambda _: 503 if down else None)
    store, said = open_store(f"clickhouse://{proxy.host}/{next(databases)}"), []
    (waiting := Folder(tmp_path / "spool")).create()
    (waiting.path / "mine.tprof").write_text("not the agent's")
    spool = Spool(waiting, Limits(DAY, 1), store, [], said.append)
    for window in WINDOWS[:5]:
        spool.add(window)
    assert (spool.close(10), spool.dropped) == (1, 4) and "4 so far" in said[-1] + said[-2]
    assert {path.name for path in waiting.path.glob("*.tprof")} == {"mine.tprof", name_of(WINDOWS[4])}
    down.clear()
    spool = Spool(waiting, ROOMY, store, [], said.append)
    spool.add(WINDOWS[5])
    assert spool.close(60) == 0
    assert store.ask(EVERYTHING).digest("").provenance.notes == (
        "Windows that agents had to drop: 4. Totals lack them.",
    )
    proxy.close()


def test_recordings_are_ingested_once_and_a_password_is_never_shown(lab, shards):
    recording = lab.profile("import work\ndef hot(): work.spin(0.2)\nhot()")
    store = ["--store", f"clickhouse://agent@{shards[0].host}/{next(databases)}"]
    lab.environment["TRUTHPROF_STORE_PASSWORD"] = f"not {PASSWORD}"
    done = lab.truthprof("ingest", recording.path, *store)
    assert_refused(done, "401.*password")
    assert PASSWORD not in done.stderr
    lab.environment["TRUTHPROF_STORE_PASSWORD_FILE"] = str(lab.write(f"{PASSWORD}\r\n", "password"))
    assert_refused(lab.truthprof("query", *store), "holds no samples")
    for place in (store, ["--store", "folder"]):
        done = lab.truthprof("ingest", recording.path, "app.py", recording.path, *place, "--label", "version=7")
        assert_refused(done, "app.py is not a truthprof recording")
        done = lab.truthprof("query", *place, "--since", "1h", "--by", "version", "-o", "all.tprof")
        assert done.returncode == 0 and "  7\n" in done.stdout, done.stderr
        result = Recording(lab.folder / "all.tprof")
        assert result.seconds()["hot"] == pytest.approx(recording.seconds()["hot"], rel=1e-4)
        assert result.seconds("--label", "service=app") == result.seconds()


def test_a_damaged_window_is_left_out_and_named(tmp_path):
    folder = folder_of(tmp_path, WINDOWS[:2])
    path = folder.path / name_of(WINDOWS[0])
    path.write_bytes(path.read_bytes()[:-30])
    digest = folder.ask(EVERYTHING).digest("")
    assert digest.started == WINDOWS[1].started and path.name in json.dumps(digest.provenance.notes)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("mysql://me:hunter2@127.0.0.1", "a store is a folder"),
        ("clickhouse://me:hunter2@127.0.0.1:port", "no valid host and port"),
        ("clickhouse://me:hunter2/x@127.0.0.1", "not percent-encoded"),
        ("clickhouse://127.0.0.1?password=hunter2", "only the options"),
        ("clickhouse://127.0.0.1/a;b", "name of a database"),
        ("clickhouse://127.0.0.1?cluster=x')", "name of a cluster"),
        ("clickhouse://127.0.0.1:1,127.0.0.1:2", "needs .cluster=NAME"),
    ],
)
def test_a_bad_address_is_refused(address, cause):
    with pytest.raises(TruthprofError, match=cause) as refusal:
        open_store(address)
    assert "hunter2" not in str(refusal.value)
