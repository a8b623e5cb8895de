"""The shapes that each execution really had, and the FLOPs that follow from them."""

import re
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from steptrace.analysis.flops import formulas
from steptrace.model import names, protos
from steptrace.model.executions import Executions
from steptrace.model.graph import Graph, attribute_of
from steptrace.model.protos import Message
from steptrace.model.trace import Op, Output, Shape

_MOST_FUSED = 4


class Work(NamedTuple):
    inputs: List[Optional[Output]]
    outputs: List[Shape]
    float_ops: Optional[int]
    written: Optional[Tuple[Graph, str]] = None  # For a trace with no shapes: the graph or body with it, and its name.


def _nodes_as_run(metadata: Optional[Message], graph: Optional[Graph]) -> Dict[Tuple[str, str], Message]:
    """By name and type, since optimizers give a fused node the name of another."""
    graphs = [graph.meta.graph_def] if graph else []
    graphs += metadata.partition_graphs if metadata is not None else []
    bodies = [node for graph in graphs for function in graph.library.function for node in function.node_def]
    return {(node.name, node.op): node for node in (*bodies, *(node for graph in graphs for node in graph.node))}


def _senders(nodes: Dict[Tuple[str, str], Message]) -> Dict[str, Tuple[str, int]]:
    """For each receive node, the tensor that was sent to it."""
    ends = [
        (node, attribute_of(node)("tensor_name"))
        for (_, op_type), node in nodes.items()
        if op_type[-4:] in ("Send", "Recv")
    ]
    sent = {
        key.s: names.split_tensor(node.input[0])
        for node, key in ends
        if key and node.op.endswith("Send") and node.input
    }
    return {node.name: sent[key.s] for node, key in ends if key and node.op.endswith("Recv") and key.s in sent}


def work_of(runs: Executions, metadata: Optional[Message], graph: Optional[Graph]) -> Iterator[Work]:
    """One for each execution, in order. Shapes that the trace lacks come from the graph."""
    nodes = _nodes_as_run(metadata, graph)
    senders = _senders(nodes)
    as_written: Dict[int, Optional[Work]] = {}
    latest: Dict[str, Tuple[Output, ...]] = {}

    def tensor(name: str, slot: int) -> Optional[Output]:
        if name not in latest and name in senders:
            name, slot = senders[name]
        elif name not in latest and len(latest.get(names.before_partitioning(name), ())) == 1:
            return latest[names.before_partitioning(name)][0]
        for output in latest.get(name, ()):
            if output.slot == slot:
                return output
        shape = graph.shape(name, slot) if graph else None
        return None if shape is None else Output(slot, 0, shape, 0)

    for index, op_id in enumerate(runs.op.tolist()):
        op, produced = runs.ops[op_id], runs.usage(index).outputs
        if graph and not (op.inputs or produced) and op_id not in as_written:
            home, name = graph.find(op.name) or (None, "")
            as_written[op_id] = _as_written(home, op._replace(name=name)) if home and home.inputs[name] else None
        known = None if op.inputs or produced else as_written.get(op_id)
        if known:
            yield known
            continue
        inputs = [tensor(*names.split_tensor(name)) for name in op.inputs if not name.startswith("^")]
        outputs = [output.shape for output in produced] or (graph.output_shapes(op.name) if graph else [])
        latest[op.name] = produced
        dtypes = [tensor.dtype for tensor in (*produced, *inputs) if tensor and tensor.dtype]
        call = formulas.Call(
            [tensor.shape if tensor else None for tensor in inputs],
            outputs,
            attribute_of(nodes.get((op.name, op.type))),
        )
        on_integers = dtypes and formulas.has_formula(op.type) and not any(map(protos.is_float, dtypes))
        yield Work(inputs, outputs, 0 if on_integers else formulas.float_ops(op.type, call))


def fused_parts(graph: Graph, op: Op) -> List[str]:
    """The graph's ops that ran as this one, the last first. A fused op has the name of the last of its parts."""
    chain = [op.name]
    while "Fused" in op.type and graph.nodes[chain[-1]].op not in op.type and len(chain) < _MOST_FUSED:
        chain += [producer for producer, _ in graph.inputs[chain[-1]][:1] if producer in graph.nodes] or chain[-1:]
    return chain


def _as_written(graph: Graph, op: Op) -> Work:
    """TensorFlow 2's profiler gives only a name and a type."""
    chain = fused_parts(graph, op)
    is_same = re.sub(r"V\d$", "", graph.nodes[chain[-1]].op) in op.type  # The optimizers may have made another of it.
    counts = [static_float_ops(graph, name) if is_same else None for name in chain]
    inputs = [None if shape is None else Output(0, 0, shape, 0) for shape in graph.input_shapes(chain[-1])]
    float_ops = 0 if op.type == names.XLA_COPY else None if None in counts else sum(filter(None, counts))
    return Work(inputs, graph.output_shapes(op.name), float_ops, (graph, chain[-1]))


def static_float_ops(graph: Graph, name: str) -> Optional[int]:
    """Of one execution, from the graph's shapes."""
    node, dtype = graph.nodes[name], graph.dtype(name)
    call = formulas.Call(graph.input_shapes(name), graph.output_shapes(name), attribute_of(node))
    count = formulas.float_ops(node.op, call)
    return 0 if dtype and not protos.is_float(dtype) and formulas.has_formula(node.op) else count
