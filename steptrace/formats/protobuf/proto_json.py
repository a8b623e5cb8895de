"""protobuf's JSON form, several times faster than `json_format`, for messages with no well-known types."""

import base64
import json
import math
from json.encoder import encode_basestring_ascii as quote  # type: ignore[attr-defined]
from typing import Callable, Dict, Optional, Tuple

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field

from steptrace.formats.files.json_text import Json, JsonObject, check_nesting
from steptrace.model.protos import Message

Encoder = Callable[[Message], str]  # From a field's value.
_WIDE = (Field.CPPTYPE_INT64, Field.CPPTYPE_UINT64)
_FLOATING = (Field.CPPTYPE_FLOAT, Field.CPPTYPE_DOUBLE)
# Small messages that recur throughout a trace; their text is looked up by their bytes.
_RECURRING = ("TensorShapeProto", "MemoryStats")


def dumps(message: Message) -> str:
    """JSON that `json_format.Parse` reads back to an equal message."""
    return _Encoders().message(message) + "\n"


def fields_reader(kind: Descriptor) -> Callable[[JsonObject], JsonObject]:
    """From a parsed object to the arguments that make its message. For types without maps, bytes or themselves."""
    known: Dict[str, Tuple[str, Optional[Callable[[Json], Json]]]] = {}
    for field in kind.fields:
        read = fields_reader(field.message_type) if field.message_type else int if field.cpp_type in _WIDE else None
        known[field.name] = known[field.json_name] = field.name, _for_each(read) if read and _repeats(field) else read

    def arguments(fields: JsonObject) -> JsonObject:
        found = {}
        for key, value in fields.items():
            if key in known:
                name, read = known[key]
                found[name] = read(value) if read else value
            else:
                check_nesting(value)
        return found

    return arguments


def _for_each(read: Callable[[Json], Json]) -> Callable[[Json], Json]:
    return lambda values: list(map(read, values))


def _repeats(field: Field) -> bool:
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == Field.LABEL_REPEATED)


class _Encoders(Dict[Field, Encoder]):
    """For each field met so far, a function from its value to `"name":value`."""

    def message(self, message: Message) -> str:
        return "{%s}" % ",".join([self[field](value) for field, value in message.ListFields()])

    def __missing__(self, field: Field) -> Encoder:
        self[field] = encoder = self._field(field)
        return encoder

    def _field(self, field: Field) -> Encoder:
        key = quote(field.json_name) + ":"
        if field.message_type and field.message_type.GetOptions().map_entry:
            item = self._value(field.message_type.fields_by_name["value"])
            return lambda entries: key + "{%s}" % ",".join([f"{quote(str(k))}:{item(entries[k])}" for k in entries])
        value = self._value(field)
        if _repeats(field):
            separator = ",\n" if field.name in ("node_stats", "node") else ","
            return lambda values: f"{key}[{separator.join(map(value, values))}]"
        if field.cpp_type in _WIDE:
            return (key + '"%d"').__mod__
        return lambda single: key + value(single)

    def _value(self, field: Field) -> Encoder:
        if field.message_type:
            return self._remembering() if field.message_type.name in _RECURRING else self.message
        if field.enum_type:
            known = {value.number: quote(value.name) for value in field.enum_type.values}
            return lambda number: known.get(number) or str(number)
        if field.type == Field.TYPE_BYTES:
            return lambda data: quote(base64.b64encode(data).decode())
        if field.cpp_type in _FLOATING:
            return lambda number: repr(number) if math.isfinite(number) else quote(json.dumps(number))
        if field.cpp_type == Field.CPPTYPE_BOOL:
            return ("false", "true").__getitem__
        return quote if field.cpp_type == Field.CPPTYPE_STRING else '"%d"'.__mod__ if field.cpp_type in _WIDE else str

    def _remembering(self) -> Encoder:
        texts: Dict[bytes, str] = {}

        def encode(message: Message) -> str:
            key = message.SerializeToString()
            if key not in texts:
                texts[key] = self.message(message)
            return texts[key]

        return encode
