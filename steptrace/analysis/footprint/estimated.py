"""A step's buffers, estimated from its graph alone."""

import collections
import re
from typing import Dict, List, Set

from steptrace.analysis.footprint.block import Block, MemoryKind
from steptrace.analysis.footprint.flow import VIEWS, StepFlow, TensorId
from steptrace.analysis.footprint.step_blocks import StepBlocks
from steptrace.model import names

_ALLOCATES_NOTHING = re.compile(
    rf"{VIEWS.pattern}|Variable(V2)?|VarHandleOp|ReadVariableOp|Assign\w*|Scatter(Add|Sub|Update)"
    rf"|{names.OPTIMIZER_TYPES.pattern}"
)
_REUSES_AN_INPUT = re.compile(
    r"Add(V2|N)?|Sub|Mul|(Real)?Div|Neg|Square|R?[sS]qrt|Exp|Log|Pow|M(ax|in)imum|Select(V2)?|Floor|BiasAdd|Erf"
    r"|(Relu6?|Elu|Selu|LeakyRelu|Tanh|Sigmoid|Softplus)(Grad)?|(Log)?Softmax|(Sparse)?SoftmaxCrossEntropyWithLogits"
)


def blocks(flow: StepFlow, powers: Dict[TensorId, int]) -> List[Block]:
    """Each tensor lives until its last use, and an elementwise op reuses a spent input."""
    step, last_users = StepBlocks(flow, powers), _last_users(flow)
    for (index, slot), node, tensor in flow.tensors():
        finished = [
            step.buffers[given]
            for given in node.inputs
            if given in step.buffers and last_users[given] == {index} and flow.tensor(given).bytes == tensor.bytes
        ]
        reusable = [block for block in finished if not block.role and block.kind != MemoryKind.INPUT]
        stays_as_it_is = "Tensordot/transpose" in node.op.name and tensor in map(flow.tensor, node.inputs[:1])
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
        sources = [original.get(tensor, tensor) for tensor in node.inputs]
        if sources and VIEWS.fullmatch(node.op.type):
            original[index, 0] = sources[0]
        elif node.op.type not in names.READS_ONLY_SHAPES:
            for source in sources:
                users[source].append(index)
    found = {}
    for tensor, _, _ in flow.tensors():
        own = users[original.get(tensor, tensor)]
        latest = max((flow[user].end for user in own), default=0)
        found[tensor] = {user for user in own if flow[user].end == latest}
    return found
