"""OpenTelemetry's profiles, over HTTP. The signal is alpha, and its fields change from one release to the next."""

import gzip
import math
import re

from truthprof.errors import TruthprofError
from truthprof.fleet.parts import Part
from truthprof.fleet.series import Spelling
from truthprof.formats.draft import Numbering

try:
    from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service
    from opentelemetry.proto.profiles.v1development.profiles_pb2 import ProfilesDictionary
except ImportError:
    raise TruthprofError("OTLP can be sent only with the `fleet` extra: pip install '.[fleet]'") from None

HEADERS = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
#: The protocol has no limit.
OLDEST = math.inf
SPELLING = Spelling(
    {"service": "service.name", "host": "host.name", "container": "container.id", "version": "service.version"},
    re.compile(r"[^\w.-]"),
)


def request(part: Part) -> bytes:
    message, series = service.ExportProfilesServiceRequest(), part.series
    tables = _Tables(message.dictionary, part)
    resource = message.resource_profiles.add()
    for key, value in series.labels:
        resource.resource.attributes.add(key=key).value.string_value = value
    scope = resource.scope_profiles.add()
    scope.scope.name = "truthprof"
    for column, value_type in enumerate(series.types):
        # The values are already scaled up. Pyroscope names a profile after its period's type, if it has a period.
        profile = scope.profiles.add(
            time_unix_nano=part.time, duration_nano=part.duration, period=1, profile_id=part.id(column)
        )
        for field, (name, unit) in [(profile.sample_type, value_type), (profile.period_type, series.kind.period)]:
            field.type_strindex, field.unit_strindex = tables.string(name), tables.string(unit)
        for row, stack in zip(series.rows, tables.stacks, strict=True):
            if amount := row.values[column]:
                profile.samples.add(stack_index=stack, attribute_indices=tables.labels[row.labels], values=[amount])
    return gzip.compress(message.SerializeToString(), compresslevel=1, mtime=0)


def refused(answer: bytes) -> int:
    """A partial success that rejects nothing is only a warning."""
    return service.ExportProfilesServiceResponse.FromString(answer).partial_success.rejected_profiles


class _Tables:
    """Fills a request's dictionary. Each table begins with an empty entry, and holds nothing twice."""

    def __init__(self, dictionary: ProfilesDictionary, part: Part) -> None:
        self._dictionary, self._strings = dictionary, Numbering[str](self._add_string)
        self.string("")
        dictionary.mapping_table.add()
        dictionary.link_table.add(trace_id=bytes(16), span_id=bytes(8))

        functions = Numbering[tuple[str, str, int]]()
        dictionary.location_table.add()
        for site in part.locations:
            dictionary.location_table.add().lines.add(function_index=functions[site.function_key] + 1, line=site.line)
        dictionary.function_table.add()
        for name, file, line in functions:
            dictionary.function_table.add(
                name_strindex=self.string(name), filename_strindex=self.string(file), start_line=line
            )

        paths = Numbering[tuple[int, ...]]()
        #: Each row's.
        self.stacks = [paths[tuple(path)] + 1 for path in part.paths]
        for indices in [(), *paths]:
            dictionary.stack_table.add(location_indices=indices)

        attributes = Numbering[tuple[str, str]]()
        label_sets = dict.fromkeys(row.labels for row in part.series.rows)
        self.labels = {pairs: [attributes[pair] + 1 for pair in pairs] for pairs in label_sets}
        dictionary.attribute_table.add()
        for key, value in attributes:
            dictionary.attribute_table.add(key_strindex=self.string(key)).value.string_value = value

    def string(self, text: str) -> int:
        return self._strings[text]

    def _add_string(self, text: str) -> int:
        self._dictionary.string_table.append(text)
        return len(self._strings)
