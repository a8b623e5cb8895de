"""How large is the batch, and which tensors grow with it?

Sizes alone cannot say, as a batch of 128 is common beside a layer of 128. So weights, what is computed from them alone,
and their gradients are followed through the step first, and ruled out.
"""

import collections
import re
from typing import Dict, NamedTuple, Optional, Set

from steptrace.analysis.footprint import flow as flows
from steptrace.analysis.footprint.flow import FlowNode, FlowTensor, StepFlow, TensorId
from steptrace.analysis.input.stages import Pipelines
from steptrace.model import names
from steptrace.model.executions import Executions
from steptrace.model.graph import Graph
from steptrace.model.recording import Step

_MEETS_THE_DATA = re.compile(r"MatMul|Conv|Einsum|Gather|Tile|BroadcastTo|Fill|Segment|BatchNorm|LSTM|GRU|RNN")
_REDUCES = re.compile(r"^(Sum|Mean|Max|Min|Prod|All|Any|L2Loss|BiasAddGrad|Shape.?|Size|Rank)$|BackpropFilter")
_REARRANGES = re.compile(r"Concat|Pack|Pad|Slice|Split")
_WRITES_A_VARIABLE = re.compile(rf"Assign\w*|{names.OPTIMIZER_TYPES.pattern}")
_ARGUMENT_ELEMENTS = 8  # Axes, shapes and rates have no more.


class Batch(NamedTuple):
    size: int
    origin: str  # How it is known.


def weights(flow: StepFlow) -> Set[TensorId]:
    """Variables, and all that is computed from them without any example."""
    found: Set[TensorId] = set()
    for tensor_id, node, tensor in flow.tensors():
        own = [flow.tensor(tensor) for tensor in node.inputs if tensor in found]
        others = [flow.tensor(tensor) for tensor in node.inputs if tensor not in found]
        if node.op.type in names.VARIABLE_TYPES or node.op.type == "ReadVariableOp":
            found.add(tensor_id)
        elif own and not _MEETS_THE_DATA.search(node.op.type):
            has_only_arguments = all(other.elements <= _ARGUMENT_ELEMENTS for other in others)
            if has_only_arguments or tensor.shape in [given.shape for given in own]:
                found.add(tensor_id)
    return found


def _weight_gradients(flow: StepFlow, of_weights: Set[TensorId]) -> Set[TensorId]:
    """Back from each update, as far as the op that summed over the batch."""
    found: Set[TensorId] = set()
    shapes = {flow.tensor(weight).shape for weight in of_weights}
    for index in reversed(range(len(flow))):
        node = flow[index]
        sizes = {tensor.elements for slot, tensor in node.outputs.items() if (index, slot) in found}
        if _WRITES_A_VARIABLE.fullmatch(node.op.type):
            found.update(tensor for tensor in node.inputs if flow.tensor(tensor).shape in shapes)
        elif sizes and not (_MEETS_THE_DATA.search(node.op.type) or _REDUCES.search(node.op.type)):
            moves_parts = _REARRANGES.search(node.op.type)
            found.update(tensor for tensor in node.inputs if moves_parts or flow.tensor(tensor).elements in sizes)
    return found


def powers(flow: StepFlow, batch: int) -> Dict[TensorId, int]:
    """The power of the batch size that each tensor's size follows, where it is not 0."""
    of_weights = weights(flow)
    fixed = of_weights | _weight_gradients(flow, of_weights)
    widths = {size for weight in of_weights for size in flow.tensor(weight).shape or ()}
    found: Dict[TensorId, int] = {}
    for tensor_id, node, tensor in flow.tensors():
        if tensor_id in fixed or not tensor.shape or (_REDUCES.search(node.op.type) and batch not in tensor.shape):
            continue
        if node.op.type == "Const" and not _has_batch(tensor, batch):
            fixed.add(tensor_id)
        elif (
            node.is_input
            or any(tensor in found for tensor in node.inputs)
            or _is_made_for_the_batch(node, tensor, batch, fixed)
        ):
            compares_examples = (
                tensor.shape == (batch, batch) and batch > 1 and batch not in widths and not node.is_input
            )
            found[tensor_id] = 2 if compares_examples else 1
        elif node.inputs and all(tensor in fixed for tensor in node.inputs):
            fixed.add(tensor_id)
    return found


def _has_batch(tensor: FlowTensor, batch: int) -> bool:
    """Sequences may put time first."""
    shape = tensor.shape or ()
    return batch in shape[: 2 if len(shape) > 2 else 1]


def _is_made_for_the_batch(node: FlowNode, tensor: FlowTensor, batch: int, fixed: Set[TensorId]) -> bool:
    """Masks, zero states and what comes off a loop's stack depend on no example's tensor, and yet have their size."""
    is_from_a_constant = any(tensor in fixed for tensor in node.inputs) and not _MEETS_THE_DATA.search(node.op.type)
    is_multiple = (tensor.shape or (1,))[0] % batch == 0
    return _has_batch(tensor, batch) or (is_multiple and ("Random" in node.op.type or not is_from_a_constant))


def find(flow: StepFlow, graph: Optional[Graph]) -> Optional[Batch]:
    fed = [(node, tensor.shape) for _, node, tensor in flow.tensors() if node.is_input and tensor.shape]
    declared = declared_batch(graph, flow) if graph else None
    if declared and any(declared.size in shape for _, shape in fed):
        return declared
    fed = [(node, shape) for node, shape in fed if shape[0] > 0]
    if fed:
        # Labels settle it where the examples have time first.
        votes = collections.Counter(shape[0] for _, shape in fed for _ in range(2 + (len(shape) == 1)))
        size = votes.most_common(1)[0][0]
        name = next(node.op.name for node, shape in fed if shape[0] == size)
        return Batch(size, f"the first dimension of {name}")
    return _where_data_meets_weights(flow)


def declared_batch(graph: Graph, flow: StepFlow) -> Optional[Batch]:
    """That of the input pipeline's last batching stage."""
    for name in dict.fromkeys(node.op.name for node in flow if node.op.type.startswith("IteratorGetNext")):
        for stage in (stage for last in Pipelines(graph).behind(name) for stage in last.walk()):
            if stage.batch_size > 1:
                return Batch(stage.batch_size, f"the size given to {stage.op}")
    return None


def _where_data_meets_weights(flow: StepFlow) -> Optional[Batch]:
    of_weights = weights(flow)
    for node in flow:
        if _MEETS_THE_DATA.search(node.op.type) and any(tensor in of_weights for tensor in node.inputs):
            for producer, slot in (tensor for tensor in node.inputs if tensor not in of_weights):
                shape = flow.tensor((producer, slot)).shape
                if shape and shape[0] > 0 and not names.GRADIENT_SCOPE.search(node.op.name):
                    return Batch(shape[0], f"the first dimension of {flow[producer].op.name}")
    for _, node, (shape, _) in flow.tensors():  # The optimizers may have pruned the forward pass.
        if "Random" in node.op.type and shape and len(shape) > 1 and shape[0] > 0:
            return Batch(shape[0], f"the first dimension of {node.op.name}")
    return None


def traced_batch(step: Step) -> Optional[int]:
    meta = step.context.graph
    batch = find(flows.of_trace(Executions(step.trace())), None if meta is None else Graph(meta))
    return batch.size if batch else None
