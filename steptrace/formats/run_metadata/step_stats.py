"""Between `StepStats` messages and `Trace`."""

from typing import Dict, List, Tuple

from steptrace.errors import InputError
from steptrace.formats import splitting
from steptrace.formats.files import json_text
from steptrace.formats.files.file_content import FileContent
from steptrace.formats.files.json_text import Json, JsonObject
from steptrace.formats.files.storage import Content
from steptrace.formats.format import Format, ReadSteps, only_step, require_start_times
from steptrace.formats.protobuf import messages, proto_json
from steptrace.formats.run_metadata import labels, nodes
from steptrace.model import names, protos
from steptrace.model.names import RowKind
from steptrace.model.protos import Message
from steptrace.model.recording import Recording, Step
from steptrace.model.trace import Trace


def to_trace(step_stats: Message) -> Trace:
    return nodes.to_trace(nodes.devices_of(protos.convert(step_stats, nodes.classes()["Stats"])))


def from_trace(trace: Trace) -> Message:
    """Step stats holding what the trace knows: times, labels, outputs and allocations with an owner."""
    step_stats = protos.StepStats()
    devices = [step_stats.dev_stats.add(device=row) for row in trace.rows.values]
    made = []
    for row_id, thread_id, (row, op, start, duration, usage) in zip(trace.row_ids, trace.thread_ids, trace):
        name, label = op.name, op.detail
        if names.row_kind(row) != RowKind.EXECUTOR:
            name = name if ":" in name or op.type == "unknown" else f"{name}:{op.type}"
        elif op.type != "RecvTensor":
            label = f"{name} = {op.type}({', '.join(op.inputs)})"
        micros = round(duration)
        node = devices[row_id].node_stats.add(
            node_name=name, timeline_label=label, all_start_micros=round(start),
            op_end_rel_micros=micros, all_end_rel_micros=micros,
        )  # fmt: skip
        if thread_id:
            node.thread_id, thread = labels.thread_parts(trace.threads.values[thread_id], thread_id)
            devices[row_id].thread_names.update({node.thread_id: thread} if thread else {})
        for output in usage.outputs:
            tensor = node.output.add(slot=output.slot).tensor_description
            tensor.dtype = output.dtype
            tensor.shape.unknown_rank = output.shape is None
            for size in output.shape or ():
                tensor.shape.dim.add(size=size)
            tensor.allocation_description.requested_bytes = tensor.allocation_description.allocated_bytes = output.bytes
        made.append(node)
    memories: Dict[Tuple[int, str], Message] = {}
    for allocator, time, size, owner in trace.allocations:
        if owner >= 0:
            if (owner, allocator) not in memories:
                memories[owner, allocator] = made[owner].memory.add(allocator_name=allocator)
            memories[owner, allocator].allocation_records.add(alloc_micros=round(time), alloc_bytes=size)
            memories[owner, allocator].total_bytes += max(size, 0)
    if names.PYTHON_ROW in trace.rows:  # TensorFlow's tools would take it for a device.
        del step_stats.dev_stats[trace.rows.number(names.PYTHON_ROW)]
    return step_stats


def metadata_of(step: Step, trace: Trace) -> Message:
    """The step's own `RunMetadata`, or else one made from its trace."""
    return step.metadata() or protos.RunMetadata(step_stats=from_trace(trace))


def _is_json(content: FileContent) -> bool:
    return json_text.is_json(content) and ('"nodeStats"' in content.text or '"node_stats"' in content.text)


def _devices_in_json(text: str) -> List[nodes.Device]:
    """Each node becomes its bytes as it is parsed, so that the whole tree is never in memory."""
    devices, arguments = [], proto_json.fields_reader(protos.NodeExecStats.DESCRIPTOR)

    def take(fields: JsonObject) -> Json:
        if "nodeName" in fields or "node_name" in fields:
            return protos.NodeExecStats(**arguments(fields)).SerializeToString()
        if "nodeStats" in fields or "node_stats" in fields:
            threads = (fields.get("threadNames") or fields.get("thread_names") or {}).items()
            own = fields.pop("nodeStats", None) or fields.pop("node_stats", None) or []
            devices.append(nodes.Device(fields.get("device", ""), own, {int(key): name for key, name in threads}))
        return fields

    json_text.documents(text, take)
    return devices


def _read_json(content: FileContent, one_run: bool) -> Recording:
    path = content.path
    try:
        trace = nodes.to_trace(_devices_in_json(content.text))
    except InputError:
        raise
    except json_text.SHAPE_ERRORS:
        # protobuf's slower parser names the bad field, or reads a rarer spelling.
        trace = to_trace(messages.as_run_metadata(messages.parse(content)).step_stats)
    return Recording(path, splitting.steps_of([trace], one_run, lambda: messages.as_run_metadata(messages.read(path))))


def _write(steps: ReadSteps, path: str) -> Content:
    require_start_times(steps, "step stats")
    return messages.serialize(metadata_of(*only_step(steps, path)).step_stats, path)


# `run_metadata` reads the binary and text forms.
FORMAT = Format("step_stats", _is_json, _read_json, write=_write, named_by=lambda name: "stepstats" in name)
