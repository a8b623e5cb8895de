"""Writes a profile in pprof's format, perftools.profiles.Profile."""

import functools
from typing import Dict, List, Tuple, Union

from google.protobuf import descriptor_pb2, message_factory

from steptrace.analysis.tfprof.op_costs import BYTES, MEASURES, TIMES
from steptrace.analysis.tfprof.profile import Node, Profile
from steptrace.model.protos import MessageClass
from steptrace.model.trace import Numbering

# The fields of pprof's profile.proto that are used here, as name, number and type. A list marks a repeated field.
_MESSAGES: Dict[str, List[Tuple[str, int, Union[str, List[str]]]]] = {
    "ValueType": [("type", 1, "int64"), ("unit", 2, "int64")],
    "Sample": [("location_id", 1, ["uint64"]), ("value", 2, ["int64"])],
    "Line": [("function_id", 1, "uint64"), ("line", 2, "int64")],
    "Location": [("id", 1, "uint64"), ("line", 4, ["Line"])],
    "Function": [("id", 1, "uint64"), ("name", 2, "int64"), ("filename", 4, "int64")],
    "Profile": [
        ("sample_type", 1, ["ValueType"]),
        ("sample", 2, ["Sample"]),
        ("location", 4, ["Location"]),
        ("function", 5, ["Function"]),
        ("string_table", 6, ["bytes"]),
        ("default_sample_type", 14, "int64"),
    ],
}


@functools.lru_cache(1)
def _profile_class() -> MessageClass:
    """Under a package of its own, so that it cannot clash with TensorFlow's copy."""
    schema = descriptor_pb2.FileDescriptorProto(
        name="steptrace/pprof.proto", package="steptrace.pprof", syntax="proto3"
    )
    for message_name, fields in _MESSAGES.items():
        message = schema.message_type.add(name=message_name)
        for name, number, declared in fields:
            label, kind = (
                ("LABEL_REPEATED", declared[0]) if isinstance(declared, list) else ("LABEL_OPTIONAL", declared)
            )
            if kind in _MESSAGES:
                message.field.add(
                    name=name, number=number, label=label, type="TYPE_MESSAGE", type_name=f".steptrace.pprof.{kind}"
                )
            else:
                message.field.add(name=name, number=number, label=label, type=f"TYPE_{str(kind).upper()}")
    return message_factory.GetMessages([schema])["steptrace.pprof.Profile"]


def encode(profile: Profile) -> bytes:
    """One sample for each shown node, holding what its shown children do not."""
    measures = [name for name in MEASURES if getattr(profile.root, name) is not None]
    result = _profile_class()()
    strings: Numbering[str] = Numbering()
    strings.number("")
    for measure in measures:
        unit = "microseconds" if measure in TIMES else "bytes" if measure in BYTES else "count"
        result.sample_type.add(type=strings.number(measure), unit=strings.number(unit))
    pending: List[Tuple[Node, List[int]]] = [(profile.root, [])]
    while pending:
        node, callers = pending.pop()
        number = len(result.function) + 1
        file, line = (node.source.file, node.source.line) if node.source else ("", 0)
        result.function.add(id=number, name=strings.number(node.name), filename=strings.number(file))
        result.location.add(id=number).line.add(function_id=number, line=max(line, 0))
        own = [(getattr(node, m) or 0) - sum(getattr(child, m) or 0 for child in node.children) for m in measures]
        stack = [number, *callers]
        result.sample.add(location_id=stack, value=[min(max(round(value), 0), (1 << 63) - 1) for value in own])
        pending += [(child, stack) for child in node.children]
    selected = [name for name in profile.columns if name in measures]
    result.default_sample_type = strings.number("micros" if "micros" in selected else (selected or measures)[0])
    result.string_table.extend(text.encode("utf-8", "replace") for text in strings.values)
    return bytes(result.SerializeToString())
