"""The buffers that come and go within a step."""

import collections
import math
import re
from typing import Dict, List, Set, Tuple

from steptrace.analysis import op_totals
from steptrace.analysis.footprint import batch
from steptrace.analysis.footprint.block import Block, MemoryKind
from steptrace.analysis.footprint.flow import VIEWS, FlowNode, StepFlow, TensorId
from steptrace.model import names
from steptrace.model.executions import Executions

_READS_ONLY_SHAPES = ("Shape", "ShapeN", "Size", "Rank")
_ALLOCATES_NOTHING = re.compile(
    rf"{VIEWS.pattern}|Variable(V2)?|VarHandleOp|ReadVariableOp|Assign\w*|Scatter(Add|Sub|Update)"
    rf"|{names.OPTIMIZER_TYPES.pattern}"
)
_REUSES_AN_INPUT = re.compile(
    r"Add(V2|N)?|Sub|Mul|(Real)?Div|Neg|Square|R?[sS]qrt|Exp|Log|Pow|M(ax|in)imum|Select(V2)?|Floor|BiasAdd|Erf"
    r"|(Relu6?|Elu|Selu|LeakyRelu|Tanh|Sigmoid|Softplus)(Grad)?|(Log)?Softmax|(Sparse)?SoftmaxCrossEntropyWithLogits"
)
_REPLACES_A_VARIABLE = re.compile(r"Assign(VariableOp)?|Resource(Sparse)?(Apply|Scatter)\w+")
_ROUNDING_BYTES = 256  # A GPU's allocator rounds up, and hands out a chunk whole if under half of it would be left.


class _Step:
    """Gives each tensor its buffer, so that a buffer's kind and life follow from all who use it."""

    def __init__(self, flow: StepFlow, powers: Dict[TensorId, int]) -> None:
        self.flow, self._powers = flow, powers
        self.blocks: List[Block] = []
        self.buffers: Dict[TensorId, Block] = {}
        self._open_ended: Set[int] = set()  # Blocks that nothing recorded, and that end at their last use.
        self._phases = [op_totals.phase_of(node.op) for node in flow]
        self._weights = batch.weights(flow)

    def add(self, index: int, block: Block, slot: int = -1) -> None:
        node = self.flow[index]
        block.kind = (
            MemoryKind.INPUT
            if node.is_input
            else MemoryKind.GRADIENTS
            if self._phases[index] == "backward" and not block.role
            else MemoryKind.TEMPORARIES
        )
        if slot >= 0:
            block.shape, block.power = node.outputs[slot].shape, self._powers.get((index, slot), 0)
            self.buffers[index, slot] = block
        self.blocks.append(block)

    def add_until_last_use(self, index: int, slot: int) -> None:
        node = self.flow[index]
        block = Block(node.device, MemoryKind.TEMPORARIES, node.op.name, node.outputs[slot].bytes)
        self.add(index, block, slot)
        if node.op.type == "Const":
            block.kind, block.role = MemoryKind.TEMPORARIES, "constant"
        else:
            block.start, block.end = 0 if node.is_input else node.start, node.end
            self._open_ended.add(id(block))

    def share_an_input(self, index: int, slot: int) -> None:
        node = self.flow[index]
        same = [each for each in node.inputs if self.flow.tensor(each).bytes == node.outputs[slot].bytes]
        shared = [self.buffers[each] for each in same if each in self.buffers]
        if shared and not _is_far(shared[0].device, node.device):
            self.buffers[index, slot] = max(shared, key=lambda block: block.end)

    def finish(self) -> List[Block]:
        flow, turn = self.flow, -math.inf  # The turn is when the forward pass has made all that the backward needs.
        kept: Set[int] = set()
        copies: Dict[Tuple[TensorId, str], Block] = {}
        for index, (node, phase) in enumerate(zip(flow, self._phases)):
            for tensor in () if node.op.type in _READS_ONLY_SHAPES else node.inputs:
                producer, block = flow[tensor[0]], self.buffers.get(tensor)
                if _is_far(producer.device, node.device):
                    block = copies.get((tensor, node.device)) or self._copy(tensor, node)
                    copies[tensor, node.device] = block
                if block and id(block) in self._open_ended:
                    if VIEWS.fullmatch(node.op.type) and tensor == node.inputs[0]:
                        self.buffers.setdefault((index, 0), block)
                    block.end = max(block.end, node.end)
                if block and phase == "backward" and self._phases[tensor[0]] == "forward":
                    kept.add(id(block))
                    turn = max(turn, producer.end)
        forward = {node.op.name for node, phase in zip(flow, self._phases) if phase == "forward"}
        for block in self.blocks:
            outlives = id(block) in kept or (kept and block.start < turn < block.end)
            if block.kind == MemoryKind.TEMPORARIES and block.op in forward and not block.role and outlives:
                block.kind = MemoryKind.ACTIVATIONS
        return [block for block in self.blocks if block.bytes > 0]

    def _copy(self, tensor: TensorId, user: FlowNode) -> Block:
        """TensorFlow records no allocation for what a device receives."""
        producer, source, (shape, size) = self.flow[tensor[0]], self.buffers.get(tensor), self.flow.tensor(tensor)
        kind = MemoryKind.VARIABLES if tensor in self._weights else source.kind if source else MemoryKind.TEMPORARIES
        times, power = (min(producer.end, user.start), user.end), self._powers.get(tensor, 0)
        block = Block(user.device, kind, producer.op.name, size, shape, f"copy from {producer.device}", *times, power)
        self.blocks.append(block)
        self._open_ended.add(id(block))
        return block


def _is_far(first: str, second: str) -> bool:
    """The CPU devices of one process share their memory."""
    return first != second and not ("CPU" in first and first.rpartition(":")[0] == second.rpartition(":")[0])


def recorded(runs: Executions, flow: StepFlow, powers: Dict[TensorId, int]) -> List[Block]:
    """From the allocation records, and what they leave out: inputs, constants and copies between devices."""
    step, allocated = _Step(flow, powers), _allocated(runs, flow)
    constants: Set[str] = set()
    for index, node in enumerate(flow):
        own = allocated.pop(index, [])
        for slot, tensor in node.outputs.items():
            fits = [each for each in own if tensor.bytes <= each.bytes <= 2 * tensor.bytes + _ROUNDING_BYTES]
            block = min((each for each in fits if each.end >= node.end), key=lambda each: each.bytes, default=None)
            if block and tensor.bytes:
                own = [each for each in own if each is not block]
                step.add(index, block, slot)
            elif node.is_input or (node.op.type == "Const" and node.op.name not in constants):
                constants.add(node.op.name)
                step.add_until_last_use(index, slot)
            else:
                step.share_an_input(index, slot)
        growing = [flow.tensor(each) for each in (*node.inputs, *((index, s) for s in node.outputs)) if each in powers]
        given = [step.buffers[each] for each in node.inputs if each in step.buffers]
        for block in (*own, *given) if _REPLACES_A_VARIABLE.fullmatch(node.op.type) else ():
            if block.end == math.inf and not block.role:  # It takes the place of a buffer whose end is not recorded.
                block.end = node.end
        for block in own:
            # Scratch of a tensor's own size grows with it. A convolution's is sized for the cache instead.
            is_alike = any(block.bytes in [width * each.elements for width in (1, 2, 4, 8)] for each in growing)
            block.role, block.power = "scratch" * (block.end <= node.end), int(is_alike)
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
            device = _device(allocator, flow[index].device)
            block = Block(device, MemoryKind.TEMPORARIES, flow[index].op.name, size, start=time - origin)
            found[index].append(block)
            unfreed[index, allocator, size].append(block)
        elif unfreed[index, allocator, -size]:
            unfreed[index, allocator, -size].pop().end = time - origin
    return found


def _without_owners(runs: Executions) -> List[Block]:
    """A timeline's counters give only each allocator's level."""
    origin, blocks = runs.span()[0], []
    latest: Dict[str, Block] = {}
    for allocator, time, size, _ in sorted(
        (each for each in runs.trace.allocations if each[3] < 0), key=lambda e: e[1]
    ):
        before = latest.get(allocator)
        level, device = size + (before.bytes if before else 0), _device(allocator, "CPU:0")
        latest[allocator] = Block(device, MemoryKind.TEMPORARIES, "", level, role="of no known op", start=time - origin)
        blocks.append(latest[allocator])
        if before:
            before.end = time - origin
    return [block for block in blocks if block.end > block.start]


def _device(allocator: str, device_of_op: str) -> str:
    """A GPU's op may allocate on its host."""
    task, gpu = device_of_op.rpartition(" ")[0], re.match(r"GPU_(\d+)", allocator)
    if "host" in allocator or "cpu" in allocator:
        return f"{task} CPU:0".strip()
    return f"{task} GPU:{gpu[1]}".strip() if gpu and "GPU" not in device_of_op else device_of_op


def estimated(flow: StepFlow, powers: Dict[TensorId, int]) -> List[Block]:
    """From a graph alone. Each tensor lives until its last use, and an elementwise op reuses a spent input."""
    step, last_users = _Step(flow, powers), _last_users(flow)
    for (index, slot), node, tensor in flow.tensors():
        finished = [
            step.buffers[each]
            for each in node.inputs
            if each in step.buffers and last_users[each] == {index} and flow.tensor(each).bytes == tensor.bytes
        ]
        reusable = [block for block in finished if not block.role and block.kind != MemoryKind.INPUT]
        stays_as_it_is = (
            "Tensordot/transpose" in node.op.name and flow.tensor(node.inputs[0]) == tensor if node.inputs else False
        )
        if _ALLOCATES_NOTHING.fullmatch(node.op.type) or stays_as_it_is:
            step.share_an_input(index, slot)
        elif reusable and _REUSES_AN_INPUT.fullmatch(node.op.type):
            step.buffers[index, slot] = reusable[0]
        else:
            step.add_until_last_use(index, slot)
    return step.finish()


def _last_users(flow: StepFlow) -> Dict[TensorId, Set[int]]:
    """Of each tensor's buffer, through all its views."""
    original: Dict[TensorId, TensorId] = {}
    users: Dict[TensorId, List[int]] = collections.defaultdict(list)
    for index, node in enumerate(flow):
        sources = [original.get(each, each) for each in node.inputs]
        if sources and VIEWS.fullmatch(node.op.type):
            original[index, 0] = sources[0]
        elif node.op.type not in _READS_ONLY_SHAPES:
            for source in sources:
                users[source].append(index)
    found = {}
    for tensor, _, _ in flow.tensors():
        own = users[original.get(tensor, tensor)]
        latest = max((flow[user].end for user in own), default=0)
        found[tensor] = {user for user in own if flow[user].end == latest}
    return found
