"""The fields of `XSpace` that steptrace reads. Only TensorFlow itself ships the class, so it is declared here."""

import functools
from typing import Dict, List, Tuple, Union

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from steptrace.model.protos import MessageClass

# By field number. A type is a scalar's name, or a message's; in a list, it repeats.
_MESSAGES: Dict[str, Dict[int, Tuple[str, Union[str, List[str]]]]] = {
    "Space": {1: ("planes", ["Plane"])},
    "Plane": {2: ("name", "string"), 3: ("lines", ["Line"]), 4: ("titles", ["Entry"]), 5: ("keys", ["KeyEntry"])},
    "Line": {1: ("id", "int64"), 2: ("name", "string"), 3: ("start_ns", "int64"), 4: ("events", ["Event"])},
    "Event": {1: ("title", "int64"), 2: ("offset_ps", "int64"), 3: ("duration_ps", "int64"), 4: ("stats", ["Stat"])},
    "Stat": {
        1: ("key", "int64"),
        3: ("count", "uint64"),
        4: ("number", "int64"),
        5: ("text", "bytes"),
        7: ("ref", "uint64"),
    },
    "Entry": {1: ("id", "int64"), 2: ("value", "Title")},
    "Title": {2: ("name", "bytes"), 5: ("stats", ["Stat"])},
    "KeyEntry": {1: ("id", "int64"), 2: ("value", "Key")},
    "Key": {2: ("name", "bytes")},
}


@functools.lru_cache(1)
def space_class() -> MessageClass:
    fields = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="steptrace/xplane.proto", package="xplane", syntax="proto3")
    for name, declared in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in declared.items():
            label, single = (fields.LABEL_OPTIONAL, kind) if isinstance(kind, str) else (fields.LABEL_REPEATED, kind[0])
            field = message.field.add(name=field_name, number=number, label=label)
            if single in _MESSAGES:
                field.type, field.type_name = fields.TYPE_MESSAGE, f".xplane.{single}"
            else:
                field.type = fields.Type.Value(f"TYPE_{single.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    # protobuf 4.22 replaced the factory with a function.
    class_of = getattr(message_factory, "GetMessageClass", None) or message_factory.MessageFactory(pool).GetPrototype
    return class_of(pool.FindMessageTypeByName("xplane.Space"))
