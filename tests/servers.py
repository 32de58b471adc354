"""ClickHouse servers on loopback, and a proxy that makes one fail in chosen ways."""

import contextlib
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import ROOT, eventually, need

SERVER = Path("/usr/sbin/clickhouse-server")
PASSWORD = "s3cret'; --"
_CONFIG = """<yandex>
  <logger><level>warning</level><log>{folder}/log</log></logger>
  <listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
  <path>{folder}/</path><users_config>config.xml</users_config><mark_cache_size>100000000</mark_cache_size>
  <keep_alive_timeout>1</keep_alive_timeout>
  <remote_servers><pair>{shards}</pair></remote_servers>
  <profiles><default/></profiles><quotas><default/></quotas>
  <users><default><password/>{rights}</default><agent><password>{password}</password>{rights}</agent></users>
</yandex>"""
_RIGHTS = "<networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Server:
    def __init__(self, command, port, folder):
        self.host, self._command, self._folder = f"127.0.0.1:{port}", command, folder
        self.start()

    def start(self):
        with (self._folder / "output").open("a") as output:
            self.process = subprocess.Popen(self._command, cwd=self._folder, stdout=output, stderr=output)

    def wait(self):
        def answers():
            assert self.process.poll() is None, (self._folder / "output").read_text()
            with contextlib.suppress(OSError):
                return self.sql("SELECT 1")

        eventually(answers)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def sql(self, statement):
        with urllib.request.urlopen(f"http://{self.host}/", statement.encode(), timeout=3000) as answer:
            return answer.read().decode().strip()


def debian_servers(folder, count):
    """Together they are the cluster `pair`."""
    need(SERVER.exists(), "Debian's clickhouse-server")
    ports, servers = free_ports(2 * count), []
    shards = "".join(
        f"<shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard>" for port in ports[count:]
    )
    for number in range(count):
        (own := folder / f"shard{number}").mkdir()
        values = {"http": ports[number], "tcp": ports[count + number], "password": PASSWORD, "rights": _RIGHTS}
        (own / "config.xml").write_text(_CONFIG.format(folder=own, shards=shards, **values))
        servers.append(Server([SERVER, f"--config-file={own}/config.xml"], ports[number], own))
    return [server.wait() for server in servers]


def current_engine(folder):
    [port] = free_ports(1)
    return Server([sys.executable, ROOT / "tests/programs/chdb_server.py", str(port)], port, folder).wait()


class Proxy:
    """`fault(target)` gives None, a status to answer with, or "lose the answer", "half" or "stall"."""

    def __init__(self, server, fault):
        self.stalled, self._closed = threading.Event(), threading.Event()
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, what = self.rfile.read(int(self.headers["content-length"])), fault(self.path)
                if isinstance(what, int):
                    return self.answer(what, b"not now")
                try:
                    sent = body[: len(body) // 2] if what == "half" else body
                    with urllib.request.urlopen(f"http://{server.host}{self.path}", sent) as answer:
                        status, text = answer.status, answer.read()
                except urllib.error.HTTPError as error:
                    status, text = error.code, error.read()
                except OSError:
                    return None
                if what == "stall":
                    proxy.stalled.set()
                    proxy._closed.wait()
                return None if what else self.answer(status, text)

            def answer(self, status, text):
                self.send_response(status)
                self.send_header("content-length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
