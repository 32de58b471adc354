"""Loopback stand-ins for Pyroscope and for an OTLP receiver. They share no code with truthprof's writers.

The rules are the defaults in Pyroscope's pkg/validation, pkg/distributor and pkg/ingester/otlp (August 2026), with the
strict label names of older releases, and those in opentelemetry-proto's profiles.proto. What the real server would cut
or drop in silence is refused here.
"""

import gzip
import re
import ssl
import subprocess
import threading
import time
import uuid
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from harness import PATIENCE, program
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as otlp

#: Steps of a script, beside a status or an `Answer`. The last two keep the request, but never say so.
ACCEPT, HANG_UP, STALL = "accept", "hang up", "stall"


class Answer(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple = ()


class Sample(NamedTuple):
    labels: dict
    #: As Pyroscope spells it: name, sample type and unit, period type and unit.
    type: str
    #: Function, file and line, leaf first.
    stack: list
    value: int
    time: int


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Refusal(Exception):
    pass


def require(condition, reason, status=400):
    if not condition:
        raise Refusal(Answer(status, reason.encode()))


def self_signed(folder):
    """The files of a certificate for 127.0.0.1, and of its key."""
    files = folder / "certificate.pem", folder / "key.pem"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=stand-in -days 1"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", files[0], "-keyout", files[1]]
    subprocess.run([program("openssl"), "req", *options.split(), *names], check=True, capture_output=True)
    return files


class StandIn(ThreadingHTTPServer):
    """Each request takes the next step of `script`, and is accepted when there is none."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.address = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        self.script, self.authorization, self.prefix = [], None, ""
        self.requests, self.samples, self.ids = [], [], []
        self.repeats, self.closing = 0, threading.Event()
        self._seen, self._series = set(), set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def totals(self, type, by):
        """For one sample type, by the leaf's "function" or by a label."""
        totals = Counter()
        for sample in self.samples:
            if sample.type.split(":")[1] == type:
                totals[sample.stack[0][0] if by == "function" else sample.labels.get(by)] += sample.value
        return dict(totals)

    def answer(self, request):
        self.requests.append(request)
        step = self.script.pop(0) if self.script else ACCEPT
        if not isinstance(step, str):
            return Answer(step) if isinstance(step, int) else step
        try:
            given = request.headers.get("authorization")
            require(self.authorization in (None, given), f"{given} is not allowed", 401)
            require(request.path == self.prefix + self.PATH, "no such path", 404)
            require(request.headers.get("content-type") == self.CONTENT_TYPE, "unsupported content type", 415)
            body = gzip.decompress(request.body) if request.headers.get("content-encoding") == "gzip" else request.body
            for id, samples in self.profiles(body):
                self._keep(id, samples)
        except Refusal as refusal:
            return refusal.args[0]
        except (ValueError, LookupError) as error:
            return Answer(400, f"malformed: {error!r}".encode())
        if step == STALL:
            self.closing.wait(PATIENCE)
        return Answer(200) if step == ACCEPT else None

    def _keep(self, id, samples):
        """The id is not what tells a repeat: a series has one profile for each millisecond."""
        by_series = defaultdict(list)
        for sample in samples:
            require(sample.value >= 0, "negative value")
            require(0 < len(sample.stack) <= 1000, "stack too deep, or empty")
            by_series[sample.type, tuple(sorted(sample.labels.items())), sample.time // 10**6].append(sample)
        require(max(Counter(sample.type for sample in samples).values()) <= 16_000, "too many samples")
        for type, labels, _ in by_series:
            require(re.fullmatch(r"\w+(:\w+){4}", type, re.ASCII), "invalid profile type")
            require(len(labels) <= 30 - self.OWN_LABELS, "too many labels")
            for name, value in labels:
                require(0 < len(name.encode()) <= 1024 and 0 < len(value.encode()) <= 2048, "label too long, or empty")
        self._series |= {key[:2] for key in by_series}
        require(len(self._series) <= 5000, "too many series", 429)
        self.ids.append(id)
        for key, own in by_series.items():
            if key in self._seen:
                self.repeats += 1
            else:
                self._seen.add(key)
                self.samples += [sample for sample in own if sample.value]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = self.server.answer(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        if answer is None:
            self.close_connection = True
            return
        self.send_response(answer.status)
        for header in [*answer.headers, ("content-length", len(answer.body))]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer.body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


def _check_profile(size, strings):
    require(size <= 4 << 20, "profile too large")
    require(size <= 2 << 20, "push rate limit exceeded", 429)
    require(strings[0] == "" and max(len(text.encode()) for text in strings) <= 65535, "invalid string table")


def _unique(pairs):
    require(len(labels := dict(pairs)) == len(pairs), "duplicate label name")
    return labels


class Pyroscope(StandIn):
    PATH, CONTENT_TYPE, OWN_LABELS = "/push.v1.PusherService/Push", "application/proto", 2
    SERVICE, HOST = "service_name", "host"

    @property
    def url(self):
        return self.address + self.prefix

    def profiles(self, body):
        require(all_series := Wire(body).messages(1), "no profiles received")
        for series in all_series:
            labels = _unique([(pair.text(1), pair.text(2)) for pair in series.messages(1)])
            name, delta = labels.pop("__name__"), labels.pop("__delta__", None)
            require(labels.get("service_name"), "service name is not provided")
            require(name != "memory" or delta == "false", "allocations would be taken for running totals")
            for raw in series.messages(2):
                yield uuid.UUID(raw.text(2)), list(self._samples(gzip.decompress(raw[1][0]), name, labels))

    def _samples(self, data, name, common):
        profile = Wire(data)
        strings = [text.decode() for text in profile[6]]
        _check_profile(len(data), strings)
        require(-3600 < profile.number(9) / 1e9 - time.time() < 600, "outside of ingestion window")
        *types, period = (
            f"{strings[kind.number(1)]}:{strings[kind.number(2)]}"
            for kind in profile.messages(1) + profile.messages(11)
        )
        functions = {f.number(1): (strings[f.number(2)], strings[f.number(4)]) for f in profile.messages(5)}
        locations = {
            location.number(1): (*functions[line.number(1)], line.number(2))
            for location in profile.messages(4)
            for line in location.messages(4)
        }
        require(0 not in functions and 0 not in locations, "id is 0")
        require(len(profile[2]) <= 16_000, "too many samples")
        for sample in profile.messages(2):
            own = [(strings[label.number(1)], strings[label.number(2)]) for label in sample.messages(3)]
            labels = _unique([*common.items(), *own])
            require(all(re.fullmatch(r"(?!__|\d)\w+", key, re.ASCII) for key in labels), "invalid label name")
            stack = [locations[id] for id in sample.numbers(1)]
            for type, value in zip(types, sample.numbers(2), strict=True):
                signed = value - (value >> 63 << 64)
                yield Sample(labels, f"{name}:{type}:{period}", stack, signed, profile.number(9))


class Otlp(StandIn):
    """It has Pyroscope's limits too, but for that on age."""

    PATH, CONTENT_TYPE, OWN_LABELS = "/v1development/profiles", "application/x-protobuf", 3
    SERVICE, HOST = "service.name", "host.name"

    @property
    def url(self):
        return self.address + self.prefix + self.PATH

    @staticmethod
    def partial_success(rejected):
        answer = otlp.ExportProfilesServiceResponse(
            partial_success={"rejected_profiles": rejected, "error_message": "!"}
        )
        return Answer(200, answer.SerializeToString())

    def profiles(self, body):
        request = otlp.ExportProfilesServiceRequest.FromString(body)
        tables = request.dictionary
        _check_profile(len(body), tables.string_table)
        for name in ["mapping", "location", "function", "attribute", "stack"]:
            require(not getattr(tables, f"{name}_table")[0].ListFields(), f"the first {name} is not empty")
        require(not any(tables.link_table[0].trace_id + tables.link_table[0].span_id), "the first link is not empty")
        require(request.resource_profiles, "missing resource profiles")
        for resource in request.resource_profiles:
            common = [(pair.key, pair.value.string_value) for pair in resource.resource.attributes]
            for profile in (profile for scope in resource.scope_profiles for profile in scope.profiles):
                require(len(profile.profile_id) == 16 and any(profile.profile_id), "invalid profile id")
                require(profile.period and profile.time_unix_nano, "no period to take a name from, or no time")
                yield profile.profile_id, list(self._samples(profile, tables, common))

    def _samples(self, profile, tables, common):
        strings = list(tables.string_table)
        type, period = (
            f"{strings[kind.type_strindex]}:{strings[kind.unit_strindex]}"
            for kind in (profile.sample_type, profile.period_type)
        )
        functions = [(strings[f.name_strindex], strings[f.filename_strindex]) for f in tables.function_table]
        locations = {
            number: (*functions[line.function_index], line.line)
            for number, location in enumerate(tables.location_table)
            for line in location.lines
        }
        attributes = [(strings[pair.key_strindex], pair.value.string_value) for pair in tables.attribute_table]
        for sample in profile.samples:
            labels = _unique(common + [attributes[index] for index in sample.attribute_indices])
            require(not any(key.startswith("__") or key == "service_name" for key in labels), "reserved label name")
            stack = [locations[index] for index in tables.stack_table[sample.stack_index].location_indices]
            [value] = sample.values
            yield Sample(labels, f"{period.split(':')[0]}:{type}:{period}", stack, value, profile.time_unix_nano)


class Wire(defaultdict):
    """A protobuf message, as the values of each field's number."""

    def __init__(self, data):
        super().__init__(list)
        at = 0
        while at < len(data):
            tag, at = _varint(data, at)
            value, at = _varint(data, at)
            require(tag & 7 in (0, 2), "unexpected wire type")
            if tag & 7:
                value, at = data[at : at + value], at + value
            self[tag >> 3].append(value)

    def number(self, field):
        return self[field][-1] if self[field] else 0

    def text(self, field):
        return self[field][-1].decode() if self[field] else ""

    def messages(self, field):
        return list(map(Wire, self[field]))

    def numbers(self, field):
        data, at = b"".join(self[field]), 0
        while at < len(data):
            number, at = _varint(data, at)
            yield number


def _varint(data, at):
    number = shift = 0
    while data[at] > 127:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1
