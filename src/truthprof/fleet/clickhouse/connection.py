"""SQL over HTTP. No text of a user's is ever part of a statement: it travels as data, and is filtered here."""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec

from truthprof.errors import TruthprofError
from truthprof.fleet.destination import Unavailable
from truthprof.fleet.web import Server, split_url

_PORTS = {"http": 8123, "https": 8443}
_SECONDS_TO_ANSWER = 120
#: Lists of ids are long. An error must not come in the middle of an answer that began as a success.
_FOR_QUESTIONS = {
    "wait_end_of_query": "1",
    "output_format_json_quote_64bit_integers": "0",
    "max_query_size": str(1 << 28),
    "max_ast_elements": str(1 << 24),
    "max_expanded_ast_elements": str(1 << 24),
}


class Connection:
    def __init__(self, server: Server, database: str, cluster: str | None) -> None:
        self.name, self.database = server.name, f"`{database}`"
        self._server, self._cluster = server, cluster

    def everywhere(self, table: str) -> str:
        """The table, on all shards."""
        local = f"{self.database}.{table}"
        return f"cluster('{self._cluster}', {local})" if self._cluster else local

    def run(self, statement: str) -> bytes:
        return self._server.post("/", statement.encode(), query=_FOR_QUESTIONS)

    def rows(self, select: str) -> list[Any]:
        try:
            return msgspec.json.decode(self.run(f"{select} FORMAT JSONCompact"), type=_Rows).data
        except msgspec.DecodeError:
            raise Unavailable(f"{self.name} does not answer as ClickHouse's HTTP interface does") from None

    def insert(self, table: str, format: str, data: bytes) -> None:
        self._server.post("/", data, query={"query": f"INSERT INTO {self.database}.{table} FORMAT {format}"})


class _Rows(msgspec.Struct):
    data: list[Any]


class Address(NamedTuple):
    #: Without credentials.
    name: str
    connections: list[Connection]
    #: Days, if it says.
    keep: int | None


def parse_address(address: str) -> Address:
    url = split_url(address, "the store")
    options, database = dict(parse_qsl(url.query, keep_blank_values=True)), url.path.strip("/") or "truthprof"
    cluster, keep = options.pop("cluster", None), options.pop("keep", None)
    if options:
        raise TruthprofError("a store's address takes only the options cluster=NAME and keep=DAYS")
    for what, name in [("database", database), ("cluster", "x" if cluster is None else cluster)]:
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise TruthprofError(f"the name of a {what} may hold only letters, digits, _ and -")
    if keep is not None and not re.fullmatch(r"[1-9]\d{0,3}d?", keep, re.ASCII):
        raise TruthprofError("keep must be a number of days, from 1 to 9999")
    scheme = "https" if url.scheme.endswith("s") else "http"
    user, at, hosts = url.netloc.rpartition("@")
    listed = [host if re.search(r":\d*$", host) else f"{host}:{_PORTS[scheme]}" for host in hosts.split(",")]
    if len(listed) > 1 and not cluster:
        raise TruthprofError("a store with several hosts needs ?cluster=NAME, as ClickHouse's remote_servers has it")
    urls = [url._replace(scheme=scheme, netloc=user + at + host) for host in listed]
    connections = [Connection(Server(each, "TRUTHPROF_STORE", _SECONDS_TO_ANSWER), database, cluster) for each in urls]
    return Address(
        f"{url.scheme}://{','.join(listed)}/{database}", connections, int(keep.rstrip("d")) if keep else None
    )
