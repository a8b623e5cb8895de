"""A step as the tensors that flow between its ops, whether it was traced or is only a graph."""

import re
from dataclasses import dataclass
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from steptrace.analysis.flops.formulas import elements
from steptrace.model import names, protos
from steptrace.model.executions import Executions
from steptrace.model.graph import Graph
from steptrace.model.trace import Op, Shape

TensorId = Tuple[int, int]  # The node and its slot.
VIEWS = re.compile(
    r"(Ref)?(Identity|Switch|Merge|Enter|Exit|NextIteration)|Reshape|Squeeze|ExpandDims|StopGradient|PreventGradient"
)
_FED = re.compile(r"_arg_(.+)_\d+_\d+")  # What the runtime puts in place of a tensor that is fed.


class FlowTensor(NamedTuple):
    shape: Shape
    bytes: int

    @property
    def elements(self) -> int:
        return elements(self.shape) or 0


@dataclass
class FlowNode:
    """One execution. Nodes are listed producers first."""

    op: Op
    device: str  # Its short name.
    inputs: List[TensorId]
    outputs: Dict[int, FlowTensor]
    start: float
    end: float

    @property
    def is_input(self) -> bool:
        return self.op.type.startswith("Placeholder") or names.op_kind(self.op.type) == names.OpKind.INPUT


class StepFlow(List[FlowNode]):
    def tensor(self, tensor: TensorId) -> FlowTensor:
        return self[tensor[0]].outputs.get(tensor[1]) or FlowTensor(None, 0)

    def tensors(self) -> Iterator[Tuple[TensorId, FlowNode, FlowTensor]]:
        for index, node in enumerate(self):
            for slot, tensor in node.outputs.items():
                yield (index, slot), node, tensor


def of_trace(runs: Executions) -> StepFlow:
    """Times count from the step's start."""
    flow, origin = StepFlow(), runs.span()[0]
    devices = [names.short_device(name) for name in runs.devices]
    for index, inputs in enumerate(runs.dependencies()):
        outputs = {
            # A slice's record gives the size of the whole buffer, and a string's only that of its header.
            output.slot: FlowTensor(
                output.shape, (elements(output.shape) or 0) * protos.dtype_bytes(output.dtype) or output.bytes
            )
            for output in runs.usage(index).outputs
        }
        start, end = float(runs.start[index] - origin), float(runs.end[index] - origin)
        data = [tensor for tensor in inputs if tensor[1] >= 0]
        op = runs.ops[runs.op[index]]
        fed = _FED.fullmatch(op.name)
        flow.append(
            FlowNode(Op(fed[1], "Placeholder") if fed else op, devices[runs.device[index]], data, outputs, start, end)
        )
    return flow


def of_graph(graph: Graph, default_device: str) -> StepFlow:
    """Each op runs as soon as it can, and takes one unit of time."""
    roots, wanted = graph.collection("train_op"), graph.step_nodes()
    wanted &= graph.upstream(roots) if roots else wanted
    flow = StepFlow()
    index: Dict[str, int] = {}
    for name in filter(wanted.__contains__, graph.in_order()):
        node, inputs = graph.nodes[name], [(index[p], slot) for p, slot in graph.inputs[name] if p in index]
        start = max((flow[producer].end for producer, _ in inputs), default=0)
        data, outputs = [tensor for tensor in inputs if tensor[1] >= 0], {}
        for slot, shape in enumerate(graph.output_shapes(name)):
            if elements(shape) is None:
                shape = _likely_shape(graph, name, shape, [flow.tensor(tensor) for tensor in data])
            outputs[slot] = FlowTensor(shape, (elements(shape) or 0) * graph.element_bytes(name, slot))
        index[name] = len(flow)
        flow.append(
            FlowNode(Op(name, node.op), device_of(node.device, default_device), data, outputs, start, start + 1)
        )
    return flow


def host_of(device: str) -> str:
    """The CPU of the task that a device belongs to."""
    return f"{device.rpartition(' ')[0]} CPU:0".strip()


def device_of(requested: str, default: str) -> str:
    device = names.parse_device(requested)
    if device.type:
        return names.short_device(requested)
    return f"{device.task_name} CPU:0" if device.task_name else default


def _likely_shape(graph: Graph, name: str, partial: Shape, inputs: List[FlowTensor]) -> Shape:
    """TensorFlow leaves many gradients' shapes open. Each is that of something that its forward op or it took in."""
    known = [tensor.shape for tensor in inputs if tensor.elements]
    if VIEWS.fullmatch(graph.nodes[name].op):
        return inputs[0].shape if inputs and inputs[0].elements else partial
    forward = names.GRADIENT_OF.search(name)
    if forward and forward[1] in graph.nodes and graph.nodes[name].op in ("Tile", "BroadcastTo", "Fill"):
        known = [shape for shape in graph.input_shapes(forward[1]) if elements(shape)]
    return max(
        (shape for shape in known if _agree(partial, shape)), key=lambda shape: elements(shape) or 0, default=partial
    )


def _agree(partial: Shape, whole: Optional[Tuple[int, ...]]) -> bool:
    if partial is None or whole is None:
        return True
    return len(partial) == len(whole) and all(size in (-1, other) for size, other in zip(partial, whole))
