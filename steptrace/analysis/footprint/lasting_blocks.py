"""The buffers that are there before a step and after it: variables, optimizer slots and input buffers."""

import re
from typing import Dict, Iterator, List, Optional, Set

from steptrace.analysis.flops.formulas import elements
from steptrace.analysis.footprint.block import Block, MemoryKind
from steptrace.analysis.footprint.flow import FlowNode, StepFlow, device_of, host_of
from steptrace.analysis.input.stages import Pipelines, Stage
from steptrace.analysis.step.phases import UPDATE, phases
from steptrace.model import names, protos
from steptrace.model.graph import Graph, attribute_of
from steptrace.model.op_table import OpTable
from steptrace.model.trace import Op, Shape
from steptrace.units import size

_OPTIMIZERS_OWN = re.compile(r"(^|/)beta\d_power(_\d+)?$")
_KEEPS_ELEMENTS = ("Prefetch", "Repeat", "Take", "Skip", "Shuffle", "ShuffleAndRepeat", "Cache")


def variables(flow: StepFlow, graph: Optional[Graph], default_device: str) -> List[Block]:
    """Without a graph, only those that the step reads are known."""
    blocks: Dict[str, Block] = {}
    for _, node, tensor in flow.tensors():
        is_read = node.op.type == "ReadVariableOp" and node.inputs
        if is_read or (node.op.type in names.VARIABLE_TYPES and node.op.type != "VarHandleOp"):
            own = flow[node.inputs[0][0]] if is_read else node
            blocks[own.op.name] = Block(own.device, MemoryKind.VARIABLES, own.op.name, tensor.bytes, tensor.shape)
    slots = {
        flow[producer].op.name
        for node in flow
        if names.OPTIMIZER_TYPES.fullmatch(node.op.type)
        for producer, _ in node.inputs[1:]
    }
    trainable: Set[str] = set()
    if graph:
        ran_on, trainable = {node.op.name: node.device for node in flow}, set(graph.collection("trainable_variables"))
        blocks = {name: blocks[name] for name in graph.variables() if name in blocks}
        for name in graph.variables():
            shape, device = (
                graph.stored_shape(name),
                ran_on.get(name) or device_of(graph.nodes[name].device, default_device),
            )
            if elements(shape) is not None:
                stored = (elements(shape) or 0) * graph.element_bytes(name, 0)
                blocks[name] = Block(device, MemoryKind.VARIABLES, name, stored, shape)
    held = [Op(name, "VariableV2") for name in blocks]
    in_update = phases(OpTable.of([*held, *(node.op for node in flow)])) == UPDATE
    for (name, block), is_updates in zip(blocks.items(), in_update):
        owner = name.rpartition("/")[0]
        is_slot = name in slots or owner in blocks or is_updates or _OPTIMIZERS_OWN.search(name)
        if is_slot and name not in trainable:
            block.kind, block.layer_op = MemoryKind.OPTIMIZER, owner if owner in blocks else ""
    return list(blocks.values())


class InputBuffers:
    """Buffers are counted as full. One whose size or fill is not known gets a warning instead."""

    def __init__(self, graph: Graph, batch: Optional[int]) -> None:
        self._graph, self._batch = graph, batch
        self.warnings: List[str] = []

    def blocks(self, flow: StepFlow) -> List[Block]:
        found: Dict[str, Block] = {}
        for node in {
            node.op.name: node for node in flow if node.is_input and node.op.name in self._graph.nodes
        }.values():
            host = host_of(node.device)
            if "QueueDequeue" in node.op.type:
                found.update({block.op: block for block in self._queue(node, host)})
            elif "Iterator" in node.op.type:
                measured = sum(tensor.bytes for tensor in node.outputs.values())
                for last in Pipelines(self._graph).behind(node.op.name)[:1]:
                    found.update({block.op: block for block in self._stage(last, measured, host)})
        return list(found.values())

    def _queue(self, dequeue: FlowNode, device: str) -> Iterator[Block]:
        name = self._graph.inputs[dequeue.op.name][0][0]
        capacity = attribute_of(self._graph.nodes.get(name))("capacity")
        element = self._element_bytes(name, "shapes", "component_types", None)
        if element and capacity and capacity.i > 0:
            yield Block(device, MemoryKind.INPUT, name, capacity.i * element, role="queue, when full", fills_later=True)
        else:
            self.warnings.append(f"The queue {name} is not counted, as its size is not in the graph.")

    def _stage(self, stage: Stage, measured_element: Optional[int], device: str) -> Iterator[Block]:
        is_batched = any("Batch" in earlier.type for earlier in stage.walk())
        rows = self._batch if is_batched else None
        element = measured_element or self._element_bytes(stage.op, "output_shapes", "output_types", rows)
        if stage.type == "Prefetch" or "Shuffle" in stage.type:
            count = max(stage.buffer_size, 1) if stage.type == "Prefetch" else self._shuffled(stage, element)
            role = f"{stage.type.lower()} buffer, when full"
            if element:
                power = int(is_batched or bool(measured_element))
                yield Block(
                    device, MemoryKind.INPUT, stage.op, count * element, role=role, power=power, fills_later=True
                )
            else:
                self.warnings.append(f"The buffer of {stage.op} is not counted, as its elements' size is not known.")
        elif stage.type == "Cache":
            self.warnings.append(f"What {stage.op} keeps is not counted. It shows only in the resident size.")
        for name, shape in self._constants(stage).items():
            stored = (elements(shape) or 0) * self._graph.element_bytes(name, 0)
            yield Block(device, MemoryKind.INPUT, name, stored, shape, "constant")
        for source in stage.inputs:
            yield from self._stage(source, measured_element if stage.type in _KEEPS_ELEMENTS else None, device)

    def _constants(self, stage: Stage) -> Dict[str, Shape]:
        """The arrays that a source was made from."""
        graph = self._graph
        given = [name for name, _ in graph.inputs[stage.op] if name in graph.nodes and graph.nodes[name].op == "Const"]
        return {name: graph.stored_shape(name) for name in given if stage.type in ("FlowTensor", "TensorSlice")}

    def _shuffled(self, stage: Stage, element: Optional[int]) -> int:
        """People often ask for far more than there are examples."""
        upstream = list(stage.walk())[1:]
        lengths = [
            shape[0]
            for earlier in upstream
            if earlier.type == "TensorSlice"
            for shape in self._constants(earlier).values()
            if shape
        ]
        if any("Repeat" in earlier.type for earlier in upstream):
            return stage.buffer_size
        if lengths and all(earlier.type in ("TensorSlice", "Map", "ParallelMap", "Cache") for earlier in upstream):
            return min(stage.buffer_size, lengths[0])
        if element:
            most = size(stage.buffer_size * element)
            self.warnings.append(f"{stage.op} is not counted. It holds up to {most}, if there are that many examples.")
        return 0

    def _element_bytes(self, name: str, shapes_key: str, types_key: str, rows: Optional[int]) -> Optional[int]:
        shapes, types = map(attribute_of(self._graph.nodes.get(name)), (shapes_key, types_key))
        sizes = []
        for shape, dtype in zip(map(protos.shape_of, shapes.list.shape), types.list.type) if shapes and types else ():
            whole = (rows, *shape[1:]) if rows and shape and shape[0] < 0 else shape
            sizes.append((elements(whole) or 0) * protos.dtype_bytes(dtype))
        return sum(sizes) if sizes and all(sizes) else None
