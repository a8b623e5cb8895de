"""Between `StepStats` messages and `Trace`."""

from typing import Any, Dict, Tuple

from steptrace import names
from steptrace.formats import labels, protos
from steptrace.formats.protos import Message
from steptrace.trace import Output, Trace, Usage


def to_trace(step_stats: Message, outputs: bool = True, allocations: bool = True) -> Trace:
    """`outputs` and `allocations` are most of the work, so a caller that needs only times can leave them out."""
    trace = Trace()
    shapes: Dict[bytes, Any] = {}
    for device in step_stats.dev_stats:
        row, nodes, first = device.device, list(device.node_stats), len(trace)
        kind = names.row_kind(row)
        if kind == names.EXECUTOR:
            ops = [labels.executor_op(node.node_name, node.timeline_label) for node in nodes]
        elif kind == names.HOST:
            ops = [labels.host_op(node.node_name) for node in nodes]
        else:
            ops = [labels.parse_op(row, node.node_name, node.timeline_label) for node in nodes]
        trace.extend(row, ops, [node.all_start_micros for node in nodes], [node.all_end_rel_micros for node in nodes])
        for event, node in enumerate(nodes if kind == names.EXECUTOR and (outputs or allocations) else (), first):
            if outputs:
                trace.usage_ids[event] = trace.usages.number(_usage(node, shapes))
            for memory in node.memory if allocations else ():
                allocator = memory.allocator_name
                for record in memory.allocation_records:
                    trace.allocations.add(allocator, record.alloc_micros, record.alloc_bytes, event)
    return trace


def _usage(node: Message, shapes: Dict[bytes, Any]) -> Usage:
    outputs = []
    for output in node.output:
        tensor = output.tensor_description
        key = tensor.shape.SerializeToString()  # Far cheaper than walking the dimensions again.
        if key not in shapes:
            shapes[key] = protos.shape_of(tensor.shape)
        outputs.append(Output(output.slot, tensor.dtype, shapes[key], tensor.allocation_description.requested_bytes))
    requested = peak = residual = 0
    for memory in node.memory:
        requested += memory.total_bytes
        peak += memory.peak_bytes
        residual += memory.live_bytes
    return Usage(tuple(outputs), requested, peak, residual)


def from_trace(trace: Trace) -> Message:
    """Step stats holding what the trace knows: times, labels, outputs and allocations with an owner."""
    step_stats = protos.StepStats()
    devices = [step_stats.dev_stats.add(device=row) for row in trace.rows.values]
    nodes = []
    for row_id, (row, op, start, duration, usage) in zip(trace.row_ids, trace):
        name, label = op.name, op.detail
        if names.row_kind(row) != names.EXECUTOR:
            name = name if ":" in name or op.type == "unknown" else f"{name}:{op.type}"
        elif op.type != "RecvTensor":
            label = f"{name} = {op.type}({', '.join(op.inputs)})"
        micros = round(duration)
        node = devices[row_id].node_stats.add(
            node_name=name, timeline_label=label, all_start_micros=round(start),
            op_end_rel_micros=micros, all_end_rel_micros=micros,
        )  # fmt: skip
        for output in usage.outputs:
            tensor = node.output.add(slot=output.slot).tensor_description
            tensor.dtype = output.dtype
            tensor.shape.unknown_rank = output.shape is None
            for size in output.shape or ():
                tensor.shape.dim.add(size=size)
            tensor.allocation_description.requested_bytes = tensor.allocation_description.allocated_bytes = output.bytes
        nodes.append(node)
    memories: Dict[Tuple[int, str], Message] = {}
    for allocator, time, size, owner in trace.allocations:
        if owner >= 0:
            if (owner, allocator) not in memories:
                memories[owner, allocator] = nodes[owner].memory.add(allocator_name=allocator)
            memories[owner, allocator].allocation_records.add(alloc_micros=round(time), alloc_bytes=size)
            memories[owner, allocator].total_bytes += max(size, 0)
    return step_stats
