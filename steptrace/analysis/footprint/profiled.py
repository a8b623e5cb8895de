"""The buffers of a step that TensorFlow 2's profiler recorded. Each names its op and its shape, but not its readers."""

import collections
import math
import re
from typing import Counter, Dict, List, Optional, Set

from steptrace.analysis.flops.formulas import elements
from steptrace.analysis.footprint import batch as batches
from steptrace.analysis.footprint.batch import Batch
from steptrace.analysis.footprint.block import Block, MemoryKind
from steptrace.analysis.footprint.flow import StepFlow
from steptrace.analysis.footprint.recorded import device_of_allocator
from steptrace.analysis.step.phases import PHASES, phases
from steptrace.model import names
from steptrace.model.executions import Executions
from steptrace.model.op_table import OpTable
from steptrace.model.trace import Buffer, Op, Shape

_SMALL = 0.01  # Of the largest tensor.
_HELD_BEFORE = "held before the step"
_RECEIVES = re.compile(r"RecvAsync|_(Host)?Recv|Iterator")
_FROM_WEIGHTS = re.compile(r"/(Cast|ReadVariableOp|transpose)(_\d+)?$")  # Mixed precision copies every weight so.


def batch_of(runs: Executions) -> Optional[Batch]:
    """The first dimension that most bytes of the forward pass have."""
    votes: Counter[int] = collections.Counter()
    for buffer in runs.trace.buffers:
        if buffer.shape and len(buffer.shape) > 1 and not (buffer.is_scratch or names.GRADIENT_SCOPE.search(buffer.op)):
            votes[buffer.shape[0]] += buffer.bytes
    size = next(iter(votes.most_common(1)), (0, 0))[0]
    return Batch(size, "the commonest first dimension of its tensors") if size else None


def blocks(runs: Executions, written: StepFlow, variables: List[Block], batch: Optional[Batch]) -> List[Block]:
    """`written` is the step as its graph has it, if there is one. `variables` are among what was there before."""
    origin, buffers = runs.span()[0], runs.trace.buffers
    phase_of = _phases(runs, written)
    turn, found = _turn(buffers, phase_of), []
    for buffer in buffers:
        device, phase = device_of_allocator(buffer.allocator, "CPU:0"), phase_of[buffer.op]
        block = Block(device, MemoryKind.TEMPORARIES, buffer.op, buffer.bytes, buffer.shape)
        block.start, block.end = buffer.start_us - origin, buffer.end_us - origin
        if buffer.start_us == -math.inf:
            block.kind, block.role = MemoryKind.VARIABLES if buffer.end_us == math.inf else block.kind, _HELD_BEFORE
        elif phase == names.OpKind.INPUT or _RECEIVES.search(buffer.op):
            block.kind = MemoryKind.INPUT
        elif buffer.is_scratch and buffer.end_us < math.inf and not (buffer.start_us < turn < buffer.end_us):
            block.role = "scratch"
        elif phase == "backward":
            block.kind = MemoryKind.GRADIENTS
        elif phase == "forward" and buffer.op and buffer.start_us <= turn < buffer.end_us:
            block.kind = MemoryKind.ACTIVATIONS
        found.append(block)
    if batch:
        _mark_growth(found, written, {buffer.shape for buffer in variables}, batch.size)
    return found + _carved_out(found, variables)


def _phases(runs: Executions, written: StepFlow) -> Dict[str, str]:
    types = {op.name: op.type for op in (*(node.op for node in written), *runs.ops)}
    ops = [Op(name, types.get(name, "")) for name in {*types, *(buffer.op for buffer in runs.trace.buffers)}]
    return {op.name: PHASES[phase] for op, phase in zip(ops, phases(OpTable.of(ops)).tolist())}


def _turn(buffers: List[Buffer], phase_of: Dict[str, str]) -> float:
    """When the forward pass made its last large tensor. Some gradient ops run before that, and metrics after."""
    if not any(phase_of[buffer.op] == "backward" for buffer in buffers):
        return math.inf
    forward = [buffer for buffer in buffers if buffer.op and phase_of[buffer.op] == "forward"]
    least = _SMALL * max((buffer.bytes for buffer in forward), default=0)
    return max(
        (buffer.start_us for buffer in forward if buffer.bytes >= least and not buffer.is_scratch), default=math.inf
    )


def _mark_growth(found: List[Block], written: StepFlow, of_weights: Set[Shape], batch: int) -> None:
    """The graph says which ops grow with the batch. Without it, shapes do, and a gradient follows its tensor."""
    powers = batches.powers(written, batch)
    by_graph: Dict[str, int] = {}
    for tensor_id, node, tensor in written.tensors():
        if tensor.elements:
            by_graph[node.op.name] = max(by_graph.get(node.op.name, 0), powers.get(tensor_id, 0))
    growing: Set[int] = set()  # Counts of elements.
    for block in sorted(found, key=lambda block: block.start):
        first, size = (block.shape or (0,))[0], elements(block.shape) or 0
        is_forward = block.kind != MemoryKind.GRADIENTS and not names.GRADIENT_SCOPE.search(block.op)
        is_multiple = is_forward and first > 0 and first % batch == 0 and not _FROM_WEIGHTS.search(block.op)
        by_shape = block.shape not in of_weights and (size in growing or (is_forward and first == batch) or is_multiple)
        is_output = block.shape and block.role != "scratch"
        block.power = by_graph[block.op] if is_output and block.op in by_graph else int(by_shape)
        block.power = block.power or int(block.kind == MemoryKind.INPUT)
        growing.update([size] if block.power and size > 1 else [])


def _carved_out(found: List[Block], variables: List[Block]) -> List[Block]:
    """The graph's variables, in place of as much of what the fullest allocator held. It may not hold the small ones."""
    lasting = [block for block in found if block.role == _HELD_BEFORE and block.end == math.inf]
    before, named = max(lasting, key=lambda block: ("GPU" in block.device, block.bytes)), []
    for variable in sorted(variables, key=lambda block: -block.bytes):
        if variable.bytes <= before.bytes:
            variable.device, before.bytes = before.device, before.bytes - variable.bytes
            named.append(variable)
    before.kind = MemoryKind.TEMPORARIES if named else before.kind
    return named
