"""A traced step's buffers."""

import collections
import functools
import math
import re
from typing import Dict, List, Set, Tuple

from steptrace.analysis.footprint.block import Block, MemoryKind
from steptrace.analysis.footprint.flow import StepFlow, TensorId, host_of
from steptrace.analysis.footprint.step_blocks import StepBlocks
from steptrace.model.executions import Executions

_REPLACES_A_VARIABLE = re.compile(r"Assign(VariableOp)?|Resource(Sparse)?(Apply|Scatter)\w+")
_ROUNDING_BYTES = 256  # A GPU's allocator rounds up, and hands out a chunk whole if under half of it would be left.


def blocks(runs: Executions, flow: StepFlow, powers: Dict[TensorId, int]) -> List[Block]:
    """From the allocation records, and what they leave out: inputs, constants and copies between devices."""
    step, allocated = StepBlocks(flow, powers), _allocated(runs, flow)
    constants: Set[str] = set()
    for index, node in enumerate(flow):
        own = allocated.pop(index, [])
        for slot, tensor in node.outputs.items():
            fits = [held for held in own if tensor.bytes <= held.bytes <= 2 * tensor.bytes + _ROUNDING_BYTES]
            block = min((held for held in fits if held.end >= node.end), key=lambda held: held.bytes, default=None)
            if block and tensor.bytes:
                own = [held for held in own if held is not block]
                step.add(index, block, slot)
            elif node.is_input or (node.op.type == "Const" and node.op.name not in constants):
                constants.add(node.op.name)
                step.add_until_last_use(index, slot)
            else:
                step.share_an_input(index, slot)
        growing = [
            flow.tensor(tensor) for tensor in (*node.inputs, *((index, s) for s in node.outputs)) if tensor in powers
        ]
        given = [step.buffers[tensor] for tensor in node.inputs if tensor in step.buffers]
        for block in (*own, *given) if _REPLACES_A_VARIABLE.fullmatch(node.op.type) else ():
            if block.end == math.inf and not block.role:  # It takes the place of a buffer whose end is not recorded.
                block.end = node.end
        for block in own:
            # Scratch of a tensor's own size grows with it. A convolution's is sized for the cache instead.
            is_alike = any(block.bytes in [width * held.elements for width in (1, 2, 4, 8)] for held in growing)
            block.role, block.power = "scratch" if block.end <= node.end else "", int(is_alike)
            step.add(index, block)
    return step.finish() + _without_owners(runs)


def _allocated(runs: Executions, flow: StepFlow) -> Dict[int, List[Block]]:
    """By the node that allocated them."""
    origin, node_of = runs.span()[0], {event: index for index, event in enumerate(runs.event.tolist()) if event >= 0}
    found: Dict[int, List[Block]] = collections.defaultdict(list)
    unfreed: Dict[Tuple[int, str, int], List[Block]] = collections.defaultdict(list)
    for allocator, time, size, event in sorted(runs.trace.allocations, key=lambda record: record[1]):
        index = node_of.get(event, -1)
        if size > 0 and index >= 0:
            device = device_of_allocator(allocator, flow[index].device)
            block = Block(device, MemoryKind.TEMPORARIES, flow[index].op.name, size, start=time - origin)
            found[index].append(block)
            unfreed[index, allocator, size].append(block)
        elif unfreed[index, allocator, -size]:
            unfreed[index, allocator, -size].pop().end = time - origin
    return found


def _without_owners(runs: Executions) -> List[Block]:
    """A timeline's counters give only each allocator's level."""
    origin, levels = runs.span()[0], []
    latest: Dict[str, Block] = {}
    records = [(time, allocator, size) for allocator, time, size, owner in runs.trace.allocations if owner < 0]
    for time, allocator, size in sorted(records, key=lambda record: record[0]):
        before = latest.get(allocator)
        level, device = size + (before.bytes if before else 0), device_of_allocator(allocator, "CPU:0")
        latest[allocator] = Block(device, MemoryKind.TEMPORARIES, "", level, role="of no known op", start=time - origin)
        levels.append(latest[allocator])
        if before:
            before.end = time - origin
    return [block for block in levels if block.end > block.start]


@functools.lru_cache(256)
def device_of_allocator(allocator: str, device_of_op: str) -> str:
    """A GPU's op may allocate on its host."""
    task, gpu = device_of_op.rpartition(" ")[0], re.match(r"GPU_(\d+)", allocator)
    if "host" in allocator or "cpu" in allocator:
        return host_of(device_of_op)
    return f"{task} GPU:{gpu[1]}".strip() if gpu and "GPU" not in device_of_op else device_of_op
