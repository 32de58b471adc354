"""Windows pushed to stand-ins for Pyroscope and for an OTLP receiver."""

import base64
import functools
import pickle
import random
import sys
import time
import traceback

import numpy as np
import pytest
from harness import TRUTHPROF, eventually, finish
from stand_ins import ACCEPT, HANG_UP, STALL, Answer, Otlp, Pyroscope, self_signed

from truthprof.errors import TruthprofError
from truthprof.fleet import push, web
from truthprof.fleet.destination import Rejected, Unavailable
from truthprof.fleet.folder import Folder, Limits
from truthprof.fleet.pool import Pool
from truthprof.fleet.push import open_push
from truthprof.fleet.spool import Spool
from truthprof.model.digest import Key, Measure, Sum
from truthprof.model.profile import Frame, Provenance
from truthprof.model.stacks import NO_STACK

SECOND = 10**9
SHOP, MAIL = {"service": "shop", "host": "a"}, {"service": "mail", "host": "a"}
UNITS = {"wall": "seconds", "cpu": "seconds", "gil-wait": "seconds", "alloc": "bytes", "live": "bytes"}
PASSWORD = "hunter2-s3cret"


def window(entries, age=60, process_keys=("service", "host")):
    """From labels, functions (root first), a metric and a weight. Each entry is in a thread of its own."""
    pool = Pool()
    keys, sums = np.zeros((len(Key), len(entries)), np.int64), np.ones((len(Sum), len(entries)))
    keys[Key.HOLDER] = NO_STACK
    for number, (labels, functions, metric, weight) in enumerate(entries):
        stack = NO_STACK
        for name in functions:
            stack = pool.tree.child(stack, pool.frames[Frame(name, "app.py", "", 1, 7)])
        keys[Key.THREAD, number], keys[Key.STACK, number] = pool.threads[f"thread {number}"], stack
        keys[Key.LABELS, number] = pool.labels(labels)
        keys[Key.METRIC, number] = pool.metric(Measure(metric, UNITS.get(metric, "count"), None))
        sums[Sum.WEIGHT, number] = weight
    pool.add_entries(keys, sums)
    facts = {"id": random.getrandbits(63), "title": "", "provenance": Provenance("preempt")}
    return pool.digest(60.0, started=time.time() - age, process_keys=process_keys, **facts)


def three_services(**options):
    return window([({"service": name}, ["main"], "cpu", 1) for name in "abc"], **options)


@pytest.fixture(params=[Pyroscope, Otlp])
def start(request, monkeypatch):
    for name in ["USER", "PASSWORD", "TOKEN", "TENANT", "USER_FILE", "PASSWORD_FILE", "TOKEN_FILE"]:
        monkeypatch.delenv(f"TRUTHPROF_PUSH_{name}", raising=False)
    started = []
    yield lambda **options: started.append(request.param(**options)) or started[-1]
    for server in started:
        server.close()


@pytest.fixture
def server(start):
    return start()


def only(kind):
    return pytest.mark.parametrize("start", [kind], indirect=True)


def test_totals_arrive_by_metric_label_and_function(server):
    sent = window(
        [
            (SHOP | {"route": "/pay"}, ["main", "charge"], "wall", 3),
            (SHOP | {"route": "/pay"}, ["main", "charge"], "wall", 1),
            (SHOP | {"route": "/pay"}, ["main", "charge"], "cpu", 2.5),
            (SHOP | {"syscall": "poll"}, ["main", "wait"], "wall", 50),
            (SHOP, ["main", "wait"], "gil-wait", 0.25),
            (MAIL, ["main", "send"], "cpu", 1),
            (MAIL, ["main", "send"], "alloc", 4096),
            (MAIL, ["main", "queue"], "live", 1000 * 60),
            ({}, ["main"], "cpu", 7),
        ]
    )
    open_push(server.url).deliver(sent)
    assert server.totals("cpu", server.SERVICE) == {"shop": 2.5 * SECOND, "mail": SECOND, "unknown_service": 7 * SECOND}
    assert server.totals("wall", "route") == {"/pay": 4 * SECOND, None: 50 * SECOND}
    assert server.totals("wall", "function") == {"charge": 4 * SECOND, "wait": 50 * SECOND}
    assert server.totals("gil_wait", server.HOST) == {"a": SECOND / 4}
    assert server.totals("alloc_space", "function") == {"send": 4096}
    assert server.totals("inuse_space", "function") == {"queue": 1000}
    [waiting] = (sample for sample in server.samples if "syscall" in sample.labels)
    assert waiting.stack == [("wait", "app.py", 7), ("main", "app.py", 7)]
    assert waiting.labels == {server.SERVICE: "shop", server.HOST: "a", "syscall": "poll"}
    assert waiting.time == pytest.approx(sent.started * SECOND, abs=1000)
    assert len(set(server.ids)) == len(server.ids)


@only(Pyroscope)
def test_profiles_have_the_types_that_pyroscope_knows(server):
    open_push(server.url).deliver(window([(SHOP, ["f"], metric, 600) for metric in ["wall", "cpu", "alloc", "live"]]))
    assert {sample.type for sample in server.samples} == {
        "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
        "process_cpu:wall:nanoseconds:cpu:nanoseconds",
        "memory:alloc_space:bytes:space:bytes",
        "memory:inuse_space:bytes:space:bytes",
    }


def test_a_window_without_samples_needs_no_request(server):
    open_push(server.url).deliver(window([]))
    open_push(server.url).deliver(window([(SHOP, [], "cpu", 1), (SHOP, ["f"], "cpu", 0)]))
    assert not server.requests


def test_any_text_stays_text(server):
    text = "'\"}\n\0 \\ é; DROP TABLE x \udcff"
    arrived = text.replace("\udcff", "\\udcff")
    names = ["a b", "a:b", "a_b", "__name__", "service_name", "9", "", "é\udcff", "event_name"]
    labels = {"service": text, "route": text, "empty": ""} | {name: f"value {n}" for n, name in enumerate(names)}
    events = {"cache-miss": 2, "cache:miss": 3, text: 4}
    open_push(server.url).deliver(window([(labels, [text], name, count) for name, count in events.items()]))
    found = {sample.labels["event_name"]: sample.value for sample in server.samples}
    assert found == {"cache-miss": 2, "cache:miss": 3, arrived: 4}
    for sample in server.samples:
        assert sample.labels[server.SERVICE] == sample.labels["route"] == sample.stack[0][0] == arrived
        assert set(sample.labels.values()) >= {f"value {n}" for n in range(len(names))}


def test_small_amounts_keep_their_total_and_huge_ones_fit(server):
    entries = [(SHOP, [f"f{n}"], "rare", 0.25) for n in range(100)]
    open_push(server.url).deliver(window([*entries, (SHOP, ["f"], "huge", 1e30)]))
    assert server.totals("rare", server.SERVICE) == {"shop": 25}
    assert server.totals("huge", "function") == {"f": 2**62}


def test_too_many_samples_are_split_and_none_is_taken_for_a_repeat(server):
    open_push(server.url).deliver(window([(SHOP, [f"f{n % 130}", f"g{n // 130}"], "cpu", 1) for n in range(16_500)]))
    assert server.totals("cpu", server.SERVICE) == {"shop": 16_500 * SECOND}
    assert len(server.requests) == 2


def test_too_many_bytes_are_split(server):
    entries = [(SHOP, [f"{n:é<600}"], "cpu", 1) for n in range(5000)]
    open_push(server.url).deliver(window([*entries, (SHOP, ["x" * 70_000], "cpu", 1)]))
    assert server.totals("cpu", server.SERVICE) == {"shop": 5001 * SECOND}


def test_a_deep_stack_keeps_both_ends(server):
    open_push(server.url).deliver(window([(SHOP, [f"f{n}" for n in range(3000)], "cpu", 1)]))
    names = [name for name, _, _ in server.samples[0].stack]
    assert (len(names), names[0], names[500], names[-1]) == (1000, "f2999", "[frames cut]", "f0")


def test_labels_are_trimmed_and_those_that_become_equal_add_up(server):
    many = {f"a{n:02}" + "k" * 2000: "€" * 1000 for n in range(40)}
    entries = [(SHOP | many | {"z": last}, ["f"], "event", 1) for last in "12"]
    entries += [({"service": "s" * 2000 + middle + "s" * 2000}, ["f"], "event", 2) for middle in "12"]
    open_push(server.url).deliver(window(entries, process_keys=["service", "host", *many, "z"]))
    assert server.totals("event", server.HOST) == {"a": 2, None: 4}


def test_only_the_heaviest_sets_of_labels_become_series(server):
    open_push(server.url).deliver(window([(SHOP | {"user": str(n)}, ["f"], "cpu", n) for n in range(6000)]))
    assert server.totals("cpu", server.SERVICE) == {"shop": sum(range(6000)) * SECOND}
    assert set(server.totals("cpu", "user")) == {None, *map(str, range(5800, 6000))}
    assert server.totals("cpu", "labels")["[other]"] == sum(range(5800)) * SECOND


@pytest.mark.parametrize("failure", [429, 500, HANG_UP])
def test_a_retry_sends_the_same_bytes_and_only_what_is_missing(server, failure):
    destination, sent = open_push(server.url), three_services()
    server.script = [ACCEPT, failure]
    with pytest.raises(Unavailable):
        destination.deliver(sent)
    destination.deliver(sent)
    destination.deliver(sent)
    bodies = [request.body for request in server.requests]
    assert len(bodies) == 4
    assert bodies[1] == bodies[2]
    assert server.repeats == (failure == HANG_UP)
    assert server.totals("cpu", server.SERVICE) == dict.fromkeys("abc", SECOND)


def test_a_stalled_server_is_given_up_on(server, monkeypatch):
    monkeypatch.setattr(push, "Server", functools.partial(web.Server, patience=0.1))
    server.script = [STALL]
    with pytest.raises(Unavailable, match="timed out"):
        open_push(server.url).deliver(three_services())


def test_windows_that_a_stall_crowds_out_are_counted(server, tmp_path):
    server.script, said = [STALL] * 10, []
    (folder := Folder(tmp_path)).create()
    spool = Spool(folder, Limits(3600, 1), None, [open_push(server.url)], said.append)
    for age in range(64, 60, -1):
        spool.add(three_services(age=age))
    assert (spool.close(0), spool.dropped) == (1, 3)
    assert "3 so far" in said[-1]


def test_a_new_agent_sends_the_same_bytes(server, lab):
    path = lab.folder / "window.pickle"
    labels = {name: name for name in ["service", "host", "route", "user", "syscall"]}
    path.write_bytes(pickle.dumps(sent := window([(labels, ["main", "f"], metric, 60) for metric in UNITS])))
    open_push(server.url).deliver(sent)
    first = [request.body for request in server.requests]
    source = "import pickle, sys; from truthprof.fleet.push import open_push as o; "
    source += "o(sys.argv[1]).deliver(pickle.load(open(sys.argv[2], 'rb')))"
    assert lab.call(sys.executable, "-c", source, server.url, path).stderr == ""
    assert [request.body for request in server.requests] == first * 2


def test_the_wait_that_a_server_asks_for_is_passed_on(server):
    server.script = [Answer(429, headers=[("retry-after", "7")])]
    with pytest.raises(Unavailable) as raised:
        open_push(server.url).deliver(three_services())
    assert raised.value.retry_after == 7


def test_a_rejected_part_holds_no_other_back_and_is_not_forgotten(server):
    destination, sent = open_push(server.url), three_services()
    server.script = [Answer(400, b"not this one"), 500]
    with pytest.raises(Unavailable):
        destination.deliver(sent)
    with pytest.raises(Rejected, match="not this one"):
        destination.deliver(sent)
    assert server.totals("cpu", server.SERVICE) == dict.fromkeys("bc", SECOND)


@only(Pyroscope)
def test_a_window_older_than_an_hour_is_rejected_without_a_request(server):
    with pytest.raises(Rejected, match="older than 60 minutes"):
        open_push(server.url).deliver(three_services(age=3601))
    assert not server.requests
    open_push(server.url).deliver(three_services(age=3400))
    assert len(server.samples) == 3


@only(Otlp)
def test_a_partial_success_is_a_rejection_unless_it_only_warns(server):
    server.script = [server.partial_success(rejected=0)] * 3 + [server.partial_success(rejected=1)]
    open_push(server.url).deliver(three_services())
    with pytest.raises(Rejected, match="rejected 1 of"):
        open_push(server.url).deliver(three_services())


def test_a_web_page_is_not_taken_for_success(server):
    server.script = [Answer(200, b"<!DOCTYPE html><title>Sign in</title>")]
    with pytest.raises(Unavailable, match="check the address"):
        open_push(server.url).deliver(three_services())


def test_a_prefix_and_a_tenant_are_used(server, monkeypatch):
    monkeypatch.setenv("TRUTHPROF_PUSH_TENANT", "team-1")
    server.prefix = "/behind/proxy"
    open_push(f"{'otlp+' * isinstance(server, Otlp)}{server.address}/behind/proxy/").deliver(three_services())
    assert [request.headers["x-scope-orgid"] for request in server.requests] == ["team-1"] * 3


def test_tls_is_verified(start, tmp_path, monkeypatch):
    server = start(certificate=(files := self_signed(tmp_path)))
    with pytest.raises(Unavailable, match="certificate verify failed"):
        open_push(server.url).deliver(three_services())
    monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
    with pytest.raises(Unavailable, match="mismatch"):
        open_push(server.url.replace("127.0.0.1", "localhost")).deliver(three_services())
    assert not server.requests
    open_push(server.url).deliver(three_services())
    assert len(server.samples) == 3


@pytest.mark.parametrize("way", ["address", "PASSWORD", "TOKEN_FILE"])
def test_credentials_are_sent_and_never_shown(server, way, tmp_path, monkeypatch):
    url, encoded = server.url, base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    if way == "address":
        url = url.replace("//", f"//me:{PASSWORD}@")
    else:
        (file := tmp_path / "token").write_text(f"{PASSWORD}\n")
        monkeypatch.setenv("TRUTHPROF_PUSH_USER", "me")
        monkeypatch.setenv(f"TRUTHPROF_PUSH_{way}", PASSWORD if way == "PASSWORD" else str(file))
    destination, server.authorization = open_push(url), "another"
    with pytest.raises(Unavailable, match=r"401: \w+ \*\*\* is not allowed") as raised:
        destination.deliver(three_services())
    shown = destination.name + "".join(traceback.format_exception(raised.value))
    assert PASSWORD not in shown
    assert encoded not in shown
    server.authorization = f"Bearer {PASSWORD}" if way == "TOKEN_FILE" else f"Basic {encoded}"
    destination.deliver(three_services())
    assert len(server.samples) == 3


def test_a_redirect_is_not_followed(start):
    server, elsewhere = start(), start()
    server.script = [Answer(307, headers=[("location", elsewhere.address + elsewhere.PATH)])]
    with pytest.raises(Unavailable, match="307"):
        open_push(server.url).deliver(three_services())
    assert not elsewhere.requests


@only(Pyroscope)
def test_an_agent_pushes_its_windows(server, lab):
    target = lab.target("import time, work\ndef nap(): work.ready(); time.sleep(600)\nnap()")
    server.script = [500]
    options = ["--store", lab.folder / "store", "--window", 1, "--budget", 10, "--label", "host=h"]
    agent = lab.start(TRUTHPROF, "agent", "--pid", target.pid, "--push", server.url, *options)
    eventually(lambda: "nap" in server.totals("wall", "function") or agent.poll() is not None)
    agent.terminate()
    done = finish(agent)
    assert done.returncode == 0, done.stderr
    assert server.requests[0].body == server.requests[1].body
    assert server.totals("wall", "service_name").keys() == {"app"}
    assert server.totals("wall", "host").keys() == {"h"}
    assert server.totals("wall", "function")["nap"] > 0


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"ftp://me:{PASSWORD}@127.0.0.1", "must begin with"),
        (f"me:{PASSWORD}@127.0.0.1:4040", "no host"),
        (f"http://127.0.0.1?token={PASSWORD}", "nothing after its path"),
        (f"otlp+http://me:{PASSWORD}@127.0.0.1:port", "no valid host and port"),
    ],
)
def test_a_bad_address_is_refused_without_being_repeated(url, cause):
    with pytest.raises(TruthprofError, match=cause) as raised:
        open_push(url)
    assert PASSWORD not in str(raised.value)
