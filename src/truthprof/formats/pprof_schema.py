"""The fields of pprof's profile.proto that truthprof uses, as message classes."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"int": _Field.TYPE_INT64, "uint": _Field.TYPE_UINT64, "bytes": _Field.TYPE_BYTES}
#: By message, each field's number and type; a list stands for a repeated field.
Schema = dict[str, dict[str, tuple[int, str | list[str]]]]
#: Samples and strings are kept as bytes, so that samples can be parsed in batches and a string need not be UTF-8.
_MESSAGES: Schema = {
    "Profile": {
        "sample_type": (1, ["ValueType"]),
        "sample": (2, ["bytes"]),
        "mapping": (3, ["Mapping"]),
        "location": (4, ["Location"]),
        "function": (5, ["Function"]),
        "string_table": (6, ["bytes"]),
        "drop_frames": (7, "int"),
        "time_nanos": (9, "int"),
        "duration_nanos": (10, "int"),
        "period_type": (11, "ValueType"),
        "default_sample_type": (14, "int"),
    },
    "ValueType": {"type": (1, "int"), "unit": (2, "int")},
    "Sample": {"location_id": (1, ["uint"]), "value": (2, ["int"]), "label": (3, ["Label"])},
    "Label": {"key": (1, "int"), "str": (2, "int"), "num": (3, "int")},
    "Mapping": {"id": (1, "uint"), "filename": (5, "int")},
    "Location": {"id": (1, "uint"), "mapping_id": (2, "uint"), "address": (3, "uint"), "line": (4, ["Line"])},
    "Line": {"function_id": (1, "uint"), "line": (2, "int")},
    "Function": {
        "id": (1, "uint"),
        "name": (2, "int"),
        "system_name": (3, "int"),
        "filename": (4, "int"),
        "start_line": (5, "int"),
    },
}


def message_classes(schema: Schema, *names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="profile.proto", syntax="proto3")
    for message_name, fields in schema.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            repeated, element = (True, kind[0]) if isinstance(kind, list) else (False, kind)
            field = message.field.add(name=name, number=number, type=_SCALARS.get(element, _Field.TYPE_MESSAGE))
            field.label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
            if element not in _SCALARS:
                field.type_name = f".{element}"
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


ProfileMessage, SampleMessage = message_classes(_MESSAGES, "Profile", "Sample")
