"""Labels, and the middleware on real servers."""

import json
import socket
import sys
import urllib.error
import urllib.request

import pytest
from harness import Recording, assert_refused, eventually, finish

SPINS = """
import asyncio, contextvars, threading, time, truthprof
from concurrent.futures import ThreadPoolExecutor

def spin():
    end = time.perf_counter() + 0.004
    while time.perf_counter() < end: pass

def red(): spin()
def blue(): spin()
def plain(): spin()
"""


def functions_with(recording, *labels):
    options = [part for label in labels for part in ("--label", label)]
    return recording.seconds(*options).keys() & {"red", "blue", "plain"}


def test_labels_follow_tasks_and_threads(lab, python):
    lab.use_checkout()
    source = """
async def task(work):
    with truthprof.label(colour=work.__name__, kind="task"):
        for _ in range(12):
            work()
            await asyncio.sleep(0)

async def main():
    await asyncio.gather(task(red), task(blue))

def thread(work):
    with truthprof.label(colour=work.__name__):
        for _ in range(12): work()

asyncio.run(main())
for number in range(200):  # Enough for every kind of node in the context's trie.
    contextvars.ContextVar(str(number)).set(number)
with truthprof.label(kind="thread", colour="none"):
    threads = [threading.Thread(target=thread, args=[work]) for work in (red, blue)]
    for each in threads: each.start()
for each in threads: each.join()
for _ in range(12): plain()
"""
    recording = lab.profile(SPINS + source, python=python)
    for kind in ("task", "thread"):
        assert functions_with(recording, f"kind={kind}") == {"red", "blue"}
        for colour in ("red", "blue"):
            assert functions_with(recording, f"kind={kind}", f"colour={colour}") == {colour}
    by_label = recording.seconds("--by", "label")
    assert by_label["colour=red"] >= recording.seconds()["red"] - 1e-6 <= by_label["colour=red"]
    assert by_label["[no label]"] >= recording.seconds()["plain"]


def test_a_pools_worker_takes_the_labels_of_each_item(lab):
    source = """
@truthprof.label(colour="blue")
def submit_blue(): return pool.submit(lambda: [blue() for _ in range(10)]).result()

with ThreadPoolExecutor(1) as pool:
    with truthprof.label(colour="red", odd="a=b\\0colour=blue\\n\\udc80"):
        pool.submit(lambda: [red() for _ in range(10)]).result()
    submit_blue()
    pool.submit(lambda: [plain() for _ in range(10)]).result()
"""
    recording = lab.profile(SPINS + source)
    assert [functions_with(recording, f"colour={colour}") for colour in ("red", "blue")] == [{"red"}, {"blue"}]
    assert "odd=a=b\\x00colour=blue\n\udc80" in recording.seconds("--by", "label")
    assert not [
        row for row in recording.report()["rows"] if "labels.py" in row["file"] and row["function"] != "<module>"
    ]
    recording.output("export", "-o", exported := lab.folder / "out.pprof")
    assert functions_with(Recording(exported), "colour=red") == {"red"}
    assert_refused(lab.truthprof("report", lab.out, "--label", "color=red"), "the labels here are: colour, odd")
    assert_refused(lab.truthprof("report", lab.out, "--label", "red"), "not KEY=VALUE")


def test_attach_finds_labels_that_were_set_before(lab):
    target = lab.target(SPINS + "import work\nwith truthprof.label(a=1):\n work.ready()\n while True: red()")
    assert lab.attach(target.pid).seconds("--by", "label").keys() == {"a=1"}


ROUTES = """
import sys, time, truthprof

def rare_wait():
    time.sleep(0.1)

def serve_item(number):
    if number % 20 == 0:
        rare_wait()
    return {"number": number}

def chunks():
    for _ in range(3):
        time.sleep(0.02)
        yield b"x"
"""
SERVERS = {
    "flask": """
import flask
from werkzeug.serving import make_server
app = flask.Flask(__name__)
app.wsgi_app = truthprof.WSGIMiddleware(app.wsgi_app)
app.get("/item/<int:number>")(serve_item)
app.get("/stream", endpoint="stream")(lambda: flask.Response(chunks()))
app.get("/fail", endpoint="fail")(lambda: 1 / 0)
make_server("127.0.0.1", 0, app, threaded=True, fd=int(sys.argv[1])).serve_forever()
""",
    "fastapi": """
import fastapi, fastapi.responses, socket, uvicorn
app = fastapi.FastAPI()
app.add_middleware(truthprof.ASGIMiddleware)
router = fastapi.APIRouter()
@router.get("/{number}")
def item(number: int): return serve_item(number)
app.include_router(router, prefix="/item")
app.get("/stream")(lambda: fastapi.responses.StreamingResponse(chunks()))
app.get("/fail")(lambda: 1 / 0)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=int(sys.argv[1]))])
""",
}


@pytest.mark.parametrize("framework", SERVERS)
def test_middleware_reports_each_route(lab, framework):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*lab.run_command(ROUTES + SERVERS[framework]), listener.fileno()]
        server, port = lab.start(*command, pass_fds=[listener.fileno()]), listener.getsockname()[1]

    def get(path):
        try:
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(f"http://127.0.0.1:{port}{path}")
                .read()
            )
        except urllib.error.HTTPError as error:
            return error.code

    assert [json.loads(get(f"/item/{number}"))["number"] for number in range(100)] == list(range(100))
    assert [get("/stream"), get("/fail"), get("/secret-1"), get("/secret-2")] == [b"xxx", 500, 404, 404]
    recording = Recording(lab.out)
    eventually(lambda: sum(route["count"] for route in recording.report()["routes"]) == 104)
    server.terminate()
    screen = finish(server).stderr

    routes = {route["route"]: route for route in recording.report()["routes"]}
    name = "/item/<int:number>" if framework == "flask" else "/item/{number}"
    assert {route: routes[route]["count"] for route in routes} == {
        name: 100,
        "/stream": 1,
        "/fail": 1,
        "[not found]": 2,
    }
    assert routes[name]["p50"] < 0.1 <= routes[name]["p99"]
    assert routes[name]["slowest"]["count"] == 5
    assert routes[name]["slowest"]["findings"][0]["function"] == "rare_wait"
    assert routes["/stream"]["p50"] >= 0.06
    assert routes["/stream"]["slowest"]["findings"][0]["function"] == "chunks"
    assert "chunks" not in recording.seconds("--label", f"route={name}")
    assert f"{name}   100 requests · p50" in screen


def test_every_request_is_counted_past_the_end_of_the_ring_and_in_forks(lab):
    source = """
        import os, time, truthprof
        app = truthprof.WSGIMiddleware(lambda environ, start: start("200 OK", []) or [b""])
        def serve(count):
            for number in range(count):
                app({"PATH_INFO": f"/users/{number}/s3cr3t", "REQUEST_METHOD": "GET"}, lambda *_: None)
                if number % 500 == 0: time.sleep(0.01)
            time.sleep(0.3)
        serve(25_000)
        if not os.fork():
            serve(100)
            os._exit(0)
        os.wait()
    """
    assert [(route["route"], route["count"]) for route in lab.profile(source).report()["routes"]] == [
        ("/users/*/*", 25_100)
    ]


def test_a_fork_that_is_found_before_it_has_emptied_its_mailbox(lab):
    source = """
        import os, time
        os.register_at_fork(after_in_child=lambda: time.sleep(0.5))
        import truthprof
        app = truthprof.WSGIMiddleware(lambda environ, start: start("200 OK", []) or [b""])
        def serve(count):
            for _ in range(count): app({"PATH_INFO": "/"}, lambda *_: None)
            time.sleep(0.5)
        serve(20)
        if os.fork(): os.wait()
        else: serve(5)
    """
    assert [route["count"] for route in lab.profile(source).report()["routes"]] == [25]


def test_labels_change_nothing_without_a_profiler(lab):
    source = """
        import contextvars, threading, truthprof
        mine = contextvars.ContextVar("mine", default="unset")
        class Worker(threading.Thread):
            def run(self): print("ran", mine.get(), "run" in vars(self))
        mine.set("set")
        Worker().start()
        with truthprof.label(a=1):
            worker = Worker()
            worker.start()
    """
    first, second = lab.call(sys.executable, lab.write(source)).stdout.splitlines()
    assert first == second
