"""Pyroscope's push.v1, over Connect. It keeps or refuses each profile by itself, so a request holds just one."""

import uuid

from truthprof.fleet.parts import Part
from truthprof.fleet.series import NOT_IN_AN_IDENTIFIER, Spelling
from truthprof.formats.draft import Numbering
from truthprof.formats.pprof import packed
from truthprof.formats.pprof_schema import ProfileMessage, SampleMessage, Schema, message_classes

PATH = "/push.v1.PusherService/Push"
HEADERS = {"content-type": "application/proto"}
OLDEST = 3600.0
SPELLING = Spelling(
    {"service": "service_name", "host": "host", "container": "container", "version": "version"}, NOT_IN_AN_IDENTIFIER
)

_MESSAGES: Schema = {
    "PushRequest": {"series": (1, ["RawProfileSeries"])},
    "RawProfileSeries": {"labels": (1, ["LabelPair"]), "samples": (2, ["RawSample"])},
    "LabelPair": {"name": (1, "bytes"), "value": (2, "bytes")},
    "RawSample": {"raw_profile": (1, "bytes"), "id": (2, "bytes")},
    "PushResponse": {},
}
_Request, _Response = message_classes(_MESSAGES, "PushRequest", "PushResponse")


def request(part: Part) -> bytes:
    message = _Request()
    series = message.series.add()
    # Without __delta__, the server takes allocations for running totals, and subtracts each from the next.
    for name, value in [("__name__", part.series.kind.name), ("__delta__", "false"), *part.series.labels]:
        series.labels.add(name=name.encode(), value=value.encode())
    series.samples.add(raw_profile=_pprof(part), id=str(uuid.UUID(bytes=part.id(), version=4)).encode())
    return bytes(message.SerializeToString())


def refused(answer: bytes) -> int:
    _Response.FromString(answer)
    return 0


def _pprof(part: Part) -> bytes:
    series, strings = part.series, Numbering[str]()
    message = ProfileMessage(drop_frames=strings[""], time_nanos=part.time, duration_nanos=part.duration)
    message.period_type.type, message.period_type.unit = (strings[text] for text in series.kind.period)
    for name, unit in series.types:
        message.sample_type.add(type=strings[name], unit=strings[unit])
    labels = {
        pairs: SampleMessage(
            label=[{"key": strings[key], "str": strings[text]} for key, text in pairs]
        ).SerializeToString()
        for pairs in dict.fromkeys(row.labels for row in series.rows)
    }
    message.sample.extend(
        SampleMessage(location_id=path, value=row.values).SerializeToString() + labels[row.labels]
        for row, path in zip(series.rows, part.paths, strict=True)
    )
    return packed(message, part.locations, strings, compression=1)
