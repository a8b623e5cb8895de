"""Are the ops' tensors larger than what they hold: swollen, padded, in double precision, or a table for a few rows?"""

import collections
import re
from typing import Counter, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from steptrace.analysis.findings.finding import Evidence, Finding
from steptrace.analysis.findings.ops import costly_ops, flow
from steptrace.analysis.findings.traced_step import TracedStep
from steptrace.analysis.flops.formulas import elements
from steptrace.analysis.roofline import lines
from steptrace.analysis.roofline.bounds import Bounded
from steptrace.analysis.step import phases
from steptrace.model import names, protos
from steptrace.model.graph import Graph
from steptrace.model.trace import Op, Shape

_LARGER, _LARGER_PRODUCT = 8, 4  # Times its largest input.
_MOST_SWELLINGS = 20
_NEARBY_OPS = 3
_MAKES_ITS_OWN = re.compile(r"Fill|Range|LinSpace|Empty|\w*(Gather|PyFunc|Conv|Decode|Parse|SparseSegment)\w*")
_GATHERS = re.compile(r"Gather(V2)?|ResourceGather|SparseSegment(Sum|Mean|SqrtN)")
_TOUCHES_FEW_ROWS = re.compile(
    r"Gather|SparseSegment|SparseApply|Scatter|Identity|Shape|Variable$|VariableV2|VarHandle|ReadVariable"
)
_FEW_ROWS = 0.1  # With more, gathering and scattering them costs about what one pass over the table does.
_MOSTLY = 0.5


class Swelling(NamedTuple):
    """In elements."""

    maker: Bounded
    size: int
    enters: int
    leaves: int  # The largest tensor that is made from it and is smaller. 0: none was seen.
    is_only_reduced: bool


class Lookups(NamedTuple):
    table: Tuple[int, ...]
    rows: int
    cause: Op
    is_differentiated: bool  # The cause is a use of the whole table, whose gradient is dense.


def padded(evidence: Evidence) -> Iterator[Finding]:
    trace, padding = evidence.trace, evidence.loop and evidence.loop.padding
    if not (trace and padding and padding.share >= _MOSTLY):
        return
    passes = collections.Counter(ran.op.name for ran in trace.bounded())

    def is_of_a_fixed_size(ran: Bounded) -> bool:
        shapes = [*(given and given.shape for given in ran.work.inputs), *ran.work.outputs]
        sizes = [size for shape in shapes for size in shape or ()]
        return bool(sizes) and passes[ran.op.name] == 1 and all(size > 0 and size % padding.length for size in sizes)

    chosen = trace.computes & ~trace.among(list(filter(is_of_a_fixed_size, trace.bounded())))
    yield from costly_ops.about(evidence, "padding", chosen, padding)


def doubles(evidence: Evidence) -> Iterator[Finding]:
    trace = evidence.trace
    members = [ran for ran in trace.bounded() if ran.dtype == "float64"] if trace else []
    if trace and members:
        graph, double = trace.graph, protos.DTYPES["DT_DOUBLE"]
        nodes = (
            (name for name, node in graph.nodes.items() if node.op != "Const" and graph.dtype(name) == double)
            if graph
            else ()
        )
        first = next(iter(nodes), members[0].op.name)
        yield from costly_ops.about(evidence, "double_precision", trace.among(members), first, least_share=_MOSTLY)


def swollen(evidence: Evidence) -> Iterator[Finding]:
    trace = evidence.trace
    if trace is None:
        return
    first: Dict[Tuple[Optional[str], int], Tuple[Bounded, int]] = {}  # By line and size.
    # A gradient is as large as the tensor that it is of, so only one that is far larger than them all has swollen.
    forward_size = max((size for ran in trace.bounded() if flow.is_forward(ran) for size in ran.sizes()), default=0)
    for ran in trace.bounded():
        size, enters = elements(next(iter(ran.work.outputs), None)), _enters(trace, ran)
        if size and enters > 1 and (flow.is_forward(ran) or size >= _LARGER * forward_size):
            first.setdefault((ran.source, size), (ran, enters))
    for (_, size), (maker, enters) in sorted(first.items(), key=lambda item: -item[0][1])[:_MOST_SWELLINGS]:
        if _is_handled_anyway(trace, maker, size):
            continue
        members = _working_on(trace, maker, size)
        forward = [ran for ran in members if flow.is_forward(ran) and ran.op.name != maker.op.name]
        results = [elements(shape) or 0 for ran in forward for shape in ran.work.outputs[:1]]
        leaves = max((count for count in results if count < size), default=0)
        facts = Swelling(maker, size, enters, leaves, _is_reduced_as_made(trace.graph, maker))
        # A layer may widen what the next one reads, or what the model gives.
        is_a_layer = names.is_product(maker.op.type) and flow.is_forward(maker) and not facts.is_only_reduced
        is_meant = is_a_layer and (
            any(names.is_product(ran.op.type) for ran in forward) or not 0 < _LARGER * leaves <= size
        )
        # And another line that is far from its bound is its own cause.
        far = [
            line for line in lines.of(members)[:1] if line.source != maker.source and costly_ops.is_far(evidence, line)
        ]
        if not (is_meant or (far and far[0].us >= costly_ops.ONE_LINE * sum(ran.us for ran in members))):
            yield from costly_ops.about(evidence, "large_temporary", trace.among(members), facts, maker.op.name)


def whole_tables(evidence: Evidence) -> Iterator[Finding]:
    trace = evidence.trace
    if trace is None:
        return
    for table, rows in _tables(trace):
        members = [ran for ran in trace.bounded() if _works_on_all(ran, table)]
        # A table that also serves as a layer's weights has a dense gradient by right.
        if members and not any(names.is_product(ran.op.type) for ran in members):
            whole_use = _whole_use(trace, table)
            cause = whole_use or next(filter(flow.is_forward, members), members[0]).op
            facts = Lookups(table, rows, cause, whole_use is not None)
            yield from costly_ops.about(evidence, "dense_gradient", trace.among(members), facts, cause.name)


def _enters(trace: TracedStep, ran: Bounded) -> int:
    """The elements of the input that an op makes far larger, or 0. A product's other input may be its weights."""
    op_type, size = ran.op.type, elements(next(iter(ran.work.outputs), None)) or 0
    given = [elements(one.shape) or 0 if one else 0 for one in ran.work.inputs]
    if (
        not given
        or 0 in given
        or names.moves_nothing(op_type)
        or _MAKES_ITS_OWN.fullmatch(op_type)
        or names.DRAWS_RANDOM.fullmatch(op_type)
    ):
        return 0
    if not names.is_product(op_type):
        return max(given) if size >= _LARGER * max(given) else 0
    if size >= _LARGER_PRODUCT * max(given) and _is_reduced_as_made(trace.graph, ran):
        return max(given)
    return given[0] if size >= _LARGER * given[0] and trace.graph else 0


def _is_handled_anyway(trace: TracedStep, maker: Bounded, size: int) -> bool:
    """Its line made it from a tensor as large, as when a mean is spread back over its values."""
    graph = trace.graph
    if graph is None or maker.op.name not in graph.nodes or names.is_product(maker.op.type):
        return False
    before = graph.upstream([maker.op.name]) - {maker.op.name}
    return any(size in ran.sizes() for ran in trace.bounded() if ran.source == maker.source and ran.op.name in before)


def _is_reduced_as_made(graph: Optional[Graph], ran: Bounded) -> bool:
    """A product that was fused with its activation has taken the activation's name."""
    written = graph.nodes[ran.op.name].op if graph and ran.op.name in graph.nodes else ""
    return names.is_product(written) == names.is_product(ran.op.type) and _is_only_reduced(graph, ran.op.name)


def _is_only_reduced(graph: Optional[Graph], name: str) -> bool:
    """Nothing but products and sums reads it."""
    if graph is None or name not in graph.nodes:
        return False

    def is_linear(reader: str) -> bool:
        assert graph
        op_type = graph.nodes[reader].op
        if op_type in flow.PASSES_ON or (op_type in ("Mul", "RealDiv") and graph.input_shapes(reader)[1:] == [()]):
            return _is_only_reduced(graph, reader)
        return "MatMul" in op_type or op_type in ("Sum", "Mean")

    readers = flow.readers(graph, name)
    return bool(readers) and all(map(is_linear, readers))


def _working_on(trace: TracedStep, maker: Bounded, size: int) -> List[Bounded]:
    """The ops with a tensor of that size, on its maker's line and on those that it flows to, forward and backward."""
    graph, sources, large = trace.graph, {maker.source}, {maker.op.name}
    shapes = {ran.op.name: ran.work.outputs for ran in trace.bounded()}

    def is_as_large(name: str) -> bool:
        return size in map(elements, shapes.get(name) or (graph.output_shapes(name) if graph else ()))

    pending = [maker.op.name]
    while graph and pending:
        for user in (user for user in flow.readers(graph, pending.pop()) if user not in large):
            # What meets a layer's result of the same size, as a mask meets its scores, would be that large anyway.
            others = [name for name, _ in graph.inputs[user] if name not in large and is_as_large(name)]
            meets_a_layer = any(names.is_product(graph.nodes[name].op) for name in _made_of(graph, others))
            sources.update([] if meets_a_layer and is_as_large(user) else [trace.place(user)])
            if (is_as_large(user) and not meets_a_layer) or graph.nodes[user].op in flow.PASSES_ON:
                large.add(user)
                pending.append(user)
    return [ran for ran in trace.bounded() if ran.source in sources and size in ran.sizes()]


def _made_of(graph: Graph, tensors: List[str]) -> Set[str]:
    """The ops a short way upstream."""
    found = {name for name in tensors if name in graph.nodes}
    for _ in range(_NEARBY_OPS):
        found |= {producer for name in found for producer, _ in graph.inputs[name] if producer in graph.nodes}
    return found


def _tables(trace: TracedStep) -> List[Tuple[Tuple[int, ...], int]]:
    """The shape of each table of which a step takes few rows, and how many. Like tables go by the busiest."""
    graph = trace.graph
    used: Dict[Tuple[int, ...], Counter[str]] = collections.defaultdict(collections.Counter)
    for op, work in ((ran.op, ran.work) for ran in trace.bounded() if _GATHERS.fullmatch(ran.op.type)):
        if len(work.inputs) > 1 and work.inputs[1]:
            shape: Shape = work.inputs[0].shape if work.inputs[0] else None
            inputs = op.inputs or (work.written[0].nodes[work.written[1]].input if work.written else [""])
            table = names.split_tensor(inputs[0])[0]
            if op.type == "ResourceGather" and graph and table in graph.nodes:
                shape = graph.stored_shape(table)
            while graph and table in graph.nodes and graph.nodes[table].op in ("Identity", "ReadVariableOp"):
                table = graph.inputs[table][0][0]
            if shape and len(shape) > 1:
                used[shape][table] += elements(work.inputs[1].shape) or 0
    most = {shape: max(rows.values()) for shape, rows in used.items()}
    return [(shape, rows) for shape, rows in most.items() if 0 < rows < _FEW_ROWS * shape[0]]


def _works_on_all(ran: Bounded, table: Shape) -> bool:
    shapes = [*ran.work.outputs, *(given.shape for given in ran.work.inputs if given)]
    has_it = any(sorted(shape or ()) == sorted(table or ()) for shape in shapes)
    return has_it and not _TOUCHES_FEW_ROWS.search(ran.op.type)


def _whole_use(trace: TracedStep, table: Shape) -> Optional[Op]:
    """A differentiated op that takes the whole table. It is sought in the graph, as it need not run itself."""
    graph = trace.graph
    if graph is None:
        return None
    differentiated = {match[1] for match in map(names.GRADIENT_OF.search, graph.nodes) if match}
    # A tape does not name its ops after theirs, so any that ran before the gradients counts too.
    backward = graph.downstream(filter(names.GRADIENT_SCOPE.search, graph.nodes))
    forward = zip(trace.runs.ops, phases.phases(trace.runs.ops).tolist())
    differentiated.update(op.name for op, phase in forward if phase == phases.FORWARD and op.name not in backward)
    for name, node in graph.nodes.items():
        is_lookup = _GATHERS.fullmatch(node.op) or node.op in ("Identity", "ReadVariableOp")
        if (
            name in differentiated
            and not (is_lookup or names.GRADIENT_SCOPE.search(name))
            and table in graph.input_shapes(name)
        ):
            return Op(name, node.op)
    return None
