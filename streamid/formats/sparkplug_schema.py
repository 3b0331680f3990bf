"""The parts of the Sparkplug B 3.0 payload that streamid uses, declared from the specification's field numbers."""

from enum import IntEnum
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

REBIRTH = "Node Control/Rebirth"
BIRTH_DEATH_SEQUENCE = "bdSeq"


class DataType(IntEnum):
    """The specification's codes for the scalar types."""

    INT8 = 1
    INT16 = 2
    INT32 = 3
    INT64 = 4
    UINT8 = 5
    UINT16 = 6
    UINT32 = 7
    UINT64 = 8
    FLOAT = 9
    DOUBLE = 10
    BOOLEAN = 11
    STRING = 12
    DATETIME = 13


_SCALARS = ("uint32 int_value", "uint64 long_value", "float float_value", "double double_value", "bool boolean_value")
_VALUES = (*_SCALARS, "string string_value")
# A star marks a repeated field. The fields named *_value exclude each other.
_MESSAGES = {
    "Payload": {1: "uint64 timestamp", 2: "*Metric metrics", 3: "uint64 seq", 4: "string uuid"},
    "Metric": {
        1: "string name",
        2: "uint64 alias",
        3: "uint64 timestamp",
        4: "uint32 datatype",
        5: "bool is_historical",
        7: "bool is_null",
        9: "PropertySet properties",
        **dict(enumerate(_VALUES, 10)),
        18: "Template template_value",
    },
    "PropertySet": {1: "*string keys", 2: "*PropertyValue values"},
    "PropertyValue": {1: "uint32 type", 2: "bool is_null", **dict(enumerate(_VALUES, 3))},
    "Template": {2: "*Metric metrics", 5: "bool is_definition"},
}


def _declare() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", package="sparkplug", syntax="proto2")
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        for number, declaration in fields.items():
            kind, name = declaration.lstrip("*").split()
            label = kinds.LABEL_REPEATED if declaration[0] == "*" else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                field.type = kinds.TYPE_MESSAGE
                field.type_name = f".sparkplug.{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            if name.endswith("_value"):
                field.oneof_index = 0
        if any(field.HasField("oneof_index") for field in message.field):
            message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("sparkplug.Payload"))


Payload = _declare()
