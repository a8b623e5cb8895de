"""The buffers that come and go within a step."""

import math
from typing import Dict, List, Set, Tuple

from steptrace.analysis.footprint import batch
from steptrace.analysis.footprint.block import Block, MemoryKind
from steptrace.analysis.footprint.flow import VIEWS, FlowNode, StepFlow, TensorId
from steptrace.analysis.step.phases import PHASES, phases
from steptrace.model import names
from steptrace.model.op_table import OpTable


class StepBlocks:
    """Gives each tensor its buffer, so that a buffer's kind and life follow from all who use it."""

    def __init__(self, flow: StepFlow, powers: Dict[TensorId, int]) -> None:
        self.flow, self._powers = flow, powers
        self.blocks: List[Block] = []
        self.buffers: Dict[TensorId, Block] = {}
        self._open_ended: Set[int] = set()  # Blocks that nothing recorded, and that end at their last use.
        self._phases = [PHASES[phase] for phase in phases(OpTable.of([node.op for node in flow]))]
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
        same = [tensor for tensor in node.inputs if self.flow.tensor(tensor).bytes == node.outputs[slot].bytes]
        shared = [self.buffers[tensor] for tensor in same if tensor in self.buffers]
        if shared and not _is_far(shared[0].device, node.device):
            self.buffers[index, slot] = max(shared, key=lambda block: block.end)

    def finish(self) -> List[Block]:
        flow, turn = self.flow, -math.inf  # The turn is when the forward pass has made all that the backward needs.
        kept: Set[int] = set()
        copies: Dict[Tuple[TensorId, str], Block] = {}
        for index, (node, phase) in enumerate(zip(flow, self._phases)):
            for tensor in () if node.op.type in names.READS_ONLY_SHAPES else node.inputs:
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
