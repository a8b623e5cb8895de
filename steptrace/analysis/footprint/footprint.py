"""All the buffers of one step, from which its memory at any batch size follows."""

import math
from dataclasses import dataclass, field
from typing import Dict, List, Optional

import numpy as np

from steptrace.analysis.footprint import batch as batches
from steptrace.analysis.footprint import estimated, lasting_blocks, profiled, recorded
from steptrace.analysis.footprint import flow as flows
from steptrace.analysis.footprint.batch import Batch
from steptrace.analysis.footprint.block import Block
from steptrace.analysis.footprint.flow import StepFlow
from steptrace.errors import InputError
from steptrace.formats.graphs.tensorflow_bridge import infer_shapes, leaves_batch_open
from steptrace.model import names
from steptrace.model.executions import Column, Executions
from steptrace.model.graph import Graph, partitions_as_graph
from steptrace.model.protos import Message
from steptrace.model.recording import Step
from steptrace.units import plural

ANY_DEVICE = "unplaced"
_STAND_IN_BATCH = 37  # No layer's width is a multiple of it.
_INSTANT = 1e-3


class Levels:
    """One device's blocks, as changes in order of time."""

    def __init__(self, blocks: List[Block]) -> None:
        self.blocks = blocks
        self.starts = np.array([block.start for block in blocks], dtype=float)
        self.ends = np.maximum([block.end for block in blocks], self.starts + _INSTANT)
        self._bytes = np.array([block.bytes for block in blocks], dtype=float)
        self._powers = np.array([block.power for block in blocks], dtype=int)
        self.grows = self._powers > 0
        times = np.concatenate([self.ends, self.starts])  # So that what ends at a moment goes before what starts.
        self._order = np.argsort(times, kind="stable")[: np.count_nonzero(times < math.inf)]
        self.times = times[self._order]

    def sizes(self, factor: float) -> Column:
        return np.round(self._bytes * float(factor) ** self._powers)

    def after_each_change(self, sizes: Column) -> Column:
        return np.cumsum(np.concatenate([-sizes, sizes])[self._order])

    def peak(self, sizes: Column) -> float:
        return float(self.after_each_change(sizes).max())


@dataclass
class Footprint:
    devices: Dict[str, Levels]
    batch: Optional[Batch]
    step: Optional[Step]  # None: it is estimated from a graph.
    warnings: List[str] = field(default_factory=list)
    is_batch_assumed: bool = False  # The graph leaves it open, and nobody has named one.
    why_incomplete: str = ""  # If much is missing, so that no batch should be promised.

    def factor(self, batch: Optional[int]) -> float:
        if batch and not self.batch:
            raise InputError("cannot tell this step's batch size from its inputs. Give it with --traced_batch.")
        return batch / self.batch.size if batch and self.batch else 1


def of_step(step: Step, runs: Executions, batch_size: Optional[int] = None) -> Footprint:
    if runs.trace.buffers:
        return _of_profile(step, runs, batch_size)
    flow, graph = flows.of_trace(runs), step.context.indexed_graph
    partitions = None if graph else partitions_as_graph(step.metadata())
    graph = graph if partitions is None else Graph(partitions)
    batch = Batch(batch_size, "as given") if batch_size else batches.find(flow, graph)
    blocks = recorded.blocks(runs, flow, batches.powers(flow, batch.size) if batch else {})
    devices = [node.device for node in flow if node.op.type in names.VARIABLE_TYPES] or ["CPU:0"]
    footprint = _whole(flow, graph, blocks, batch, step, max(set(devices), key=devices.count))
    if step.context.graph is None:
        footprint.warnings.append("The whole graph is not here, so input buffers and some variables may be left out.")
    if not any(node.outputs for node in flow):
        footprint.why_incomplete = "this trace has no shapes. A step_stats or run_metadata file has them."
    return footprint


def _of_profile(step: Step, runs: Executions, batch_size: Optional[int]) -> Footprint:
    graph = step.context.indexed_graph
    written = flows.of_graph(graph, ANY_DEVICE) if graph else StepFlow()
    noted = Batch(graph.batch_size, "the first dimension of its inputs") if graph and graph.batch_size else None
    batch = Batch(batch_size, "as given") if batch_size else noted or profiled.batch_of(runs)
    variables = lasting_blocks.variables(written, graph, ANY_DEVICE) if graph else []
    for block in variables:  # A function's variable has no line, but the op that first reads it has.
        block.layer_op = next(iter(graph.users.get(block.op, ()) if graph else ()), "")
    footprint = Footprint(_by_device(profiled.blocks(runs, written, variables, batch)), batch, step)
    if not graph:
        footprint.warnings.append("The graph is not here, so all that was held before the step counts as variables.")
    if not any(buffer.shape for buffer in runs.trace.buffers):
        footprint.why_incomplete = "XLA allocates for a whole function at once, so this trace has no shapes."
    return footprint


def of_graph(
    meta: Message, batch_size: Optional[int], fixed_batch: Optional[int] = None, device: str = ANY_DEVICE
) -> Footprint:
    """`batch_size` is for inputs that leave it open, and `fixed_batch` says what the graph's own is."""
    graph = Graph(meta)
    declared = batches.declared_batch(graph, flows.of_graph(graph, device))
    assumed = batch_size or fixed_batch or (declared.size if declared else _STAND_IN_BATCH)
    is_open = leaves_batch_open(graph)
    infer_shapes(graph, assumed if is_open else None)
    flow = flows.of_graph(graph, device)
    if not flow:
        raise InputError("the graph has no step to run.")
    batch = batches.find(flow, graph)
    if fixed_batch or (is_open and batch and batch.size == assumed):
        batch = Batch(
            assumed if is_open else fixed_batch or 1, "as given" if batch_size or not declared else declared.origin
        )
    blocks = estimated.blocks(flow, batches.powers(flow, batch.size) if batch else {})
    footprint = _whole(flow, graph, blocks, batch, None, device)
    footprint.is_batch_assumed = is_open and not (batch_size or fixed_batch or declared)
    footprint.warnings.insert(0, "This is estimated from the graph alone, and leaves out the ops' scratch space.")
    footprint.why_incomplete = _what_a_graph_hides(flow)
    return footprint


def _what_a_graph_hides(flow: StepFlow) -> str:
    if any(node.op.type.startswith("StackPop") or node.op.type in names.CALL_TYPES for node in flow):
        return "the graph has loops or calls, and does not say how much they keep. Trace a step at a small batch."
    heavy = [node for node in flow if names.is_product(node.op.type)]
    shapeless = [node.op.name for node in heavy if not any(tensor.bytes for tensor in node.outputs.values())]
    if shapeless:
        return (
            f"the graph leaves the shapes of {plural(len(shapeless), 'op')} open, such as {shapeless[0]}. Trace a step."
        )
    return ""


def _whole(
    flow: StepFlow,
    graph: Optional[Graph],
    blocks: List[Block],
    batch: Optional[Batch],
    step: Optional[Step],
    device: str,
) -> Footprint:
    blocks, warnings = blocks + lasting_blocks.variables(flow, graph, device), []
    if graph:
        buffers = lasting_blocks.InputBuffers(graph, batch.size if batch else None)
        inputs, warnings = buffers.blocks(flow), buffers.warnings
        for block in inputs if device == ANY_DEVICE else ():
            block.device = device if block.device == "CPU:0" else block.device
        blocks += inputs
    return Footprint(_by_device(blocks), batch, step, warnings)


def _by_device(blocks: List[Block]) -> Dict[str, Levels]:
    by_device: Dict[str, List[Block]] = {}
    for block in filter(lambda block: block.bytes > 0, blocks):
        # The CPU devices of one process share their memory.
        device = f"{block.device.rpartition(':')[0]}:0" if "CPU" in block.device else block.device
        by_device.setdefault(device, []).append(block)
    if not by_device:
        raise InputError("nothing here has a size, so there is no memory to count.")
    return {name: Levels(own) for name, own in sorted(by_device.items())}
