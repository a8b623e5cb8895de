"""`RunMetadata`, and the messages that it or a graph file holds, in any of protobuf's encodings."""

import contextlib
import functools

from google.protobuf.message import DecodeError

from steptrace.errors import InputError
from steptrace.formats import splitting
from steptrace.formats.files.file_content import FileContent
from steptrace.formats.files.storage import Content
from steptrace.formats.format import Format, ReadSteps, only_step, require_start_times
from steptrace.formats.protobuf import messages
from steptrace.formats.run_metadata import cost_graph, nodes, step_stats
from steptrace.model import protos
from steptrace.model.protos import Message
from steptrace.model.recording import Context, Recording


def has_op_times(metadata: Message) -> bool:
    return any(device.node_stats for device in metadata.step_stats.dev_stats)


def to_recording(message: Message, path: str, one_run: bool) -> Recording:
    kind = message.DESCRIPTOR.name
    if kind in ("GraphDef", "MetaGraphDef"):
        graph = protos.MetaGraphDef(graph_def=message) if kind == "GraphDef" else message
        return Recording(path, context=Context(lambda: graph))
    metadata = messages.as_run_metadata(message)
    if has_op_times(metadata):
        trace = step_stats.to_trace(metadata.step_stats)
    elif metadata.cost_graph.node:
        trace, one_run = cost_graph.to_trace(metadata.cost_graph, metadata.partition_graphs), True
    else:
        raise InputError(messages.NO_OPS)
    return Recording(path, splitting.steps_of([trace], one_run, lambda: metadata))


def _read(content: FileContent, one_run: bool) -> Recording:
    if content.is_large and not content.is_text:  # As a whole message it would take several times the memory.
        with contextlib.suppress(DecodeError, UnicodeDecodeError, TypeError), messages.quietly():
            run = nodes.classes()["Run"].FromString(content.take_data())
            devices = nodes.devices_of(run.stats)
            if any(each.nodes for each in devices) and all(each.name.startswith("/") for each in devices):
                whole = functools.lru_cache(1)(lambda: protos.convert(run, protos.RunMetadata))
                return Recording(content.path, splitting.steps_of([nodes.to_trace(devices)], one_run, whole))
    return to_recording(messages.parse(content), content.path, one_run)


def _write(steps: ReadSteps, path: str) -> Content:
    require_start_times(steps, "run metadata")
    return messages.serialize(step_stats.metadata_of(*only_step(steps, path)), path, binary=True)


FORMAT = Format(
    "run_metadata",
    recognises=lambda content: True,
    read=_read,
    patterns=("*.pb", "*.pbtxt"),
    write=_write,
    named_by=lambda name: "metadata" in name,
    extensions=messages.EXTENSIONS,
)
