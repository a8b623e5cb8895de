"""Finds run metadata and graphs in TensorBoard event files."""

import re
import struct
from typing import List, NamedTuple, Optional

from google.protobuf import message as protobuf

from steptrace.errors import InputError
from steptrace.formats import protos
from steptrace.formats.protos import Message

_HEADER_BYTES, _FOOTER_BYTES = 12, 4


class TaggedRun(NamedTuple):
    step: Optional[int]
    metadata: bytes


class EventFile(NamedTuple):
    runs: List[TaggedRun]
    graph: Optional[Message]
    cut_off: bool


def is_event_file(data: bytes) -> bool:
    """A first record of modest length that opens with `wall_time`."""
    return len(data) > _HEADER_BYTES and data[4:8] == bytes(4) and data[_HEADER_BYTES] == 0x09


def read(data: bytes) -> EventFile:
    from tensorboard.compat.proto import event_pb2

    runs, graph, position = [], None, 0
    while position + _HEADER_BYTES <= len(data):
        start = position + _HEADER_BYTES
        end = start + struct.unpack_from("<Q", data, position)[0]
        if end + _FOOTER_BYTES > len(data):
            break
        try:
            event = event_pb2.Event.FromString(data[start:end])
            if event.HasField("tagged_run_metadata"):
                number = re.search(r"(\d+)\D*$", event.tagged_run_metadata.tag)
                step = event.step or (int(number[1]) if number else None)
                runs.append(TaggedRun(step, event.tagged_run_metadata.run_metadata))
            elif event.meta_graph_def:
                graph = protos.MetaGraphDef.FromString(event.meta_graph_def)
            elif event.graph_def and graph is None:
                graph = protos.MetaGraphDef(graph_def=protos.GraphDef.FromString(event.graph_def))
        except protobuf.DecodeError:
            raise InputError(f"the event file is damaged at byte {position:,}.") from None
        position = end + _FOOTER_BYTES
    return EventFile(runs, graph, position != len(data))
