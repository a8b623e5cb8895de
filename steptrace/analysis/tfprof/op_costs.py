"""What does each op cost, in parameters, FLOPs, time and memory?"""

import collections
import re
from dataclasses import dataclass, field
from typing import Dict, Iterable, List, Mapping, Optional, Sequence, Set

from steptrace.analysis import warm_up
from steptrace.analysis.flops import executed_shapes, formulas, omissions, trip_counts
from steptrace.analysis.step import phases as op_phases
from steptrace.errors import InputError
from steptrace.formats.files.late_tensorflow import NoTensorFlowError
from steptrace.formats.graphs.function_calls import MODEL
from steptrace.formats.graphs.tensorflow_bridge import infer_shapes, leaves_batch_open
from steptrace.formats.tfprof.op_log import LoggedOp
from steptrace.model import executions, names, protos
from steptrace.model.executions import Executions
from steptrace.model.graph import Graph, partitions_as_graph
from steptrace.model.protos import Message
from steptrace.model.recording import Recording, Step
from steptrace.model.trace import Shape
from steptrace.model.tracebacks import Tracebacks
from steptrace.record import choosing
from steptrace.text_enum import TextEnum
from steptrace.units import plural

TRAINABLE = "_trainable_variables"  # tfprof's name for this op type.
TIMES = ("micros", "accelerator_micros", "cpu_micros")
PHASE_TIMES = ("forward_us", "update_us", "backward_us")  # In the order of `op_totals.PHASES`.
BYTES = ("requested_bytes", "peak_bytes", "residual_bytes", "output_bytes")
MEASURES = ("params", "float_ops", *TIMES, *BYTES, "occurrence")
# An op's measures also hold "unknown_ops", those without a FLOP count, and "moved_bytes", read and written.
_STATISTICS = re.compile(r"moving_(mean|variance)|ExponentialMovingAverage|global_step")


class Measures(Dict[str, float]):
    """Figures by name. One that is missing is 0."""

    def __missing__(self, name: str) -> int:
        return 0

    def add(self, other: Mapping[str, float]) -> None:
        for name, value in other.items():
            self[name] += value


class CoverageBasis(TextEnum):
    TIME = "time"  # With a trace.
    OPS = "ops"  # Those that do arithmetic.


@dataclass
class OpCost:
    name: str
    type: str  # As it ran, which for a fused op is not as it was written.
    types: Set[str]
    inputs: List[str]
    devices: Set[str] = field(default_factory=set)
    shapes: List[Shape] = field(default_factory=list)
    input_shapes: List[Shape] = field(default_factory=list)
    measures: Measures = field(default_factory=Measures)


@dataclass
class FlopsCounted:
    """How much of the work has a FLOP count."""

    basis: CoverageBasis
    share: Optional[float]
    unknown_types: List[str]  # Costliest first.


@dataclass
class Costs:
    ops: Dict[str, OpCost]
    steps: List[Optional[int]]  # Those averaged; none for a graph alone.
    known: Set[str]  # The measures that the inputs can supply.
    coverage: FlopsCounted
    tracebacks: Tracebacks
    warnings: List[str]


def measure(
    recording: Recording,
    steps: Sequence[Step],
    op_log: Sequence[LoggedOp] = (),
    batch_size: Optional[int] = None,
    input_shapes: Optional[Dict[str, Sequence[int]]] = None,
) -> Costs:
    """The mean over `steps`; or with none, what the graph says of one step."""
    context = steps[-1].context if steps else recording.context
    meta = context.graph or partitions_as_graph(steps[-1].metadata() if steps else None)
    graph = Graph(meta) if meta is not None else None
    if graph is None and not steps:
        raise recording.nothing_traced()
    costs = Costs(
        {}, [], {"float_ops", "occurrence"}, FlopsCounted(CoverageBasis.OPS, None, []), context.tracebacks, []
    )
    if graph:
        _add_graph(costs, graph, batch_size, input_shapes, needs_shapes=not steps)
    if steps:
        _add_steps(costs, recording, steps, graph)
    elif graph:
        _count_statically(costs, graph)
    _apply_log(costs, op_log)
    costs.coverage = _coverage(costs.ops.values(), by_time=bool(steps))
    costs.warnings += recording.warnings
    return costs


def steps_to_average(recording: Recording, step: Optional[int]) -> List[Step]:
    """One step, or for None or -1 all but the warm-ups."""
    steps = choosing.steps(recording, None if step is None or step < 0 else step)
    return warm_up.steady(steps, lambda step: step.info)


def _add_graph(
    costs: Costs,
    graph: Graph,
    batch_size: Optional[int],
    input_shapes: Optional[Dict[str, Sequence[int]]],
    needs_shapes: bool,
) -> None:
    is_model = graph.meta.meta_info_def.meta_graph_version == MODEL
    if is_model and not (batch_size or input_shapes) and leaves_batch_open(graph):
        try:
            infer_shapes(graph, batch_size=1)
            costs.warnings.append("FLOPs are for one example. Give a batch size to count a batch.")
        except InputError as error:
            costs.warnings.append(f"The model leaves its batch size open, so its FLOPs are unknown: {error}")
    elif needs_shapes or batch_size or input_shapes:
        try:
            costs.warnings += infer_shapes(graph, batch_size, input_shapes)
        except InputError as error:
            if batch_size or input_shapes:
                raise
            hint = "" if isinstance(error, NoTensorFlowError) else " Export the graph with add_shapes=True."
            costs.warnings.append(f"The graph has no shapes, so its FLOPs are unknown: {error}{hint}")
    for name, node in graph.nodes.items():
        inputs = [producer for producer, _ in graph.inputs[name]]
        op = costs.ops[name] = OpCost(name, node.op, {node.op}, inputs, {node.device} - {""})
        op.shapes = [graph.stored_shape(name)] if node.op in names.VARIABLE_TYPES else graph.output_shapes(name)
        op.input_shapes = graph.input_shapes(name)
    costs.known.add("params")
    for name in graph.variables():
        costs.ops[name].measures["params"] = formulas.elements(graph.stored_shape(name)) or 0
    for name in _trainable(graph, costs.warnings):
        costs.ops[name].types.add(TRAINABLE)
        costs.ops[name].measures["params"] = formulas.elements(graph.stored_shape(name)) or 0


def _trainable(graph: Graph, warnings: List[str]) -> List[str]:
    variables = graph.variables()
    if graph.collection("variables") or graph.collection("trainable_variables"):
        return graph.collection("trainable_variables")
    updated = {
        graph.inputs[name][0][0]
        for name, node in graph.nodes.items()
        if names.OPTIMIZER_TYPES.fullmatch(node.op) and node.input
    }
    if updated & set(variables):
        return [name for name in variables if name in updated]
    floats = [name for name in graph.nodes if protos.is_float(graph.dtype(name) or 0) and not _STATISTICS.search(name)]
    if variables:
        warnings.append(
            "The graph does not say which variables are trainable: "
            "params are all its floating-point ones but moving averages."
        )
        return sorted(set(floats) & set(variables))
    frozen = [name for name in floats if graph.nodes[name].op == "Const" and graph.stored_shape(name)]
    # Freezing keeps the node through which the variable was read.
    frozen = [
        name for name in frozen if any(re.search(r"/(read|ReadVariableOp(_\d+)?)$", user) for user in graph.users[name])
    ]
    if frozen:
        warnings.append("The graph is frozen: params are the constants that were variables.")
    return frozen


def _count_statically(costs: Costs, graph: Graph) -> None:
    in_step, conditional = graph.step_nodes(), graph.conditional_nodes()
    trips, shapeless, repeated = trip_counts.by_node(graph), 0, 0
    for name, op in costs.ops.items():
        op.measures["occurrence"] = 1
        count = executed_shapes.static_float_ops(graph, name) if name in in_step else 0
        shapeless += count is None and formulas.has_formula(op.type)
        if name in in_step and op.type in names.CALL_TYPES:
            count = trip_counts.of_loop_op(graph, name)
            repeated += count is None
        elif count and name in conditional:
            count = count * trips[name] if name in trips else None
            repeated += count is None
        op.measures.add({"unknown_ops": 1} if count is None else {"float_ops": count})
    if shapeless:
        costs.warnings.append(
            f"Unknown shapes at {plural(shapeless, 'op')}. Give --batch_size or --input_shape, or profile a trace."
        )
    if repeated:
        costs.warnings.append(
            f"Not counted: {plural(repeated, 'op')} in loops, "
            "branches or functions. Only a trace says how often they run."
        )


def _add_steps(costs: Costs, recording: Recording, steps: Sequence[Step], graph: Optional[Graph]) -> None:
    totals: Dict[str, Measures] = collections.defaultdict(Measures)
    omitted: List[omissions.Omission] = []
    costs.known.update(TIMES)
    for step, trace in recording.read(steps):
        costs.steps.append(step.info.step)
        costs.warnings += trace.warnings
        if any(usage.outputs for usage in trace.usages.values):
            costs.known.update(BYTES if len(trace.allocations) or trace.info.timed else ["output_bytes"])
        runs = Executions(trace)
        _add_step(costs, runs, step.metadata(), graph, totals)
        omitted += filter(None, [omissions.of(runs, step.context)])
    costs.warnings += [left.warning for left in omitted[-1:]]
    for name in (name for left in omitted for name in left.ops if name in costs.ops):
        totals[name]["unknown_ops"] = 1
    for name, total in totals.items():
        unknown = bool(total.pop("unknown_ops", 0))
        costs.ops[name].measures.add(
            {"unknown_ops": int(unknown), **{key: value / len(costs.steps) for key, value in total.items()}}
        )


def _add_step(
    costs: Costs, runs: Executions, metadata: Optional[Message], graph: Optional[Graph], totals: Dict[str, Measures]
) -> None:
    columns = zip(*(column.tolist() for column in (runs.op, runs.device, runs.kind, runs.host_us, runs.kernel_us)))
    phases, cost_us = op_phases.phases(runs.ops).tolist(), runs.cost_us.tolist()
    works = executed_shapes.work_of(runs, metadata, graph)
    for index, (work, (op_id, device, kind, host_us, kernel_us)) in enumerate(zip(works, columns)):
        ran, usage = runs.ops[op_id], runs.usage(index)
        if ran.name not in totals:
            inputs = [names.split_tensor(tensor)[0] for tensor in ran.inputs]
            op = costs.ops.setdefault(ran.name, OpCost(ran.name, ran.type, set(), inputs))
            op.type, op.devices = op.type if ran.type == "unknown" else ran.type, set()
            op.types.add(op.type)
            op.input_shapes = [shape.shape if shape else None for shape in work.inputs]
            op.shapes = op.shapes if op.type in names.VARIABLE_TYPES and op.shapes else work.outputs
        costs.ops[ran.name].devices.add(runs.devices[device])
        total = totals[ran.name]
        total["occurrence"] += 1
        if kind == executions.CALL:
            continue
        output_bytes = sum([output.bytes for output in usage.outputs])
        total["micros"] += host_us + kernel_us
        total["cpu_micros"] += host_us
        total["accelerator_micros"] += kernel_us
        if kind == executions.COMPUTE:
            total[PHASE_TIMES[phases[op_id]]] += cost_us[index]
        if kind != executions.COMPUTE:
            total["waiting_micros"] += host_us + kernel_us
        elif work.float_ops is None:
            total["unknown_ops"] = 1
        elif work.float_ops:
            total["float_ops"] += work.float_ops
            total["moved_bytes"] += output_bytes + sum([shape.bytes for shape in work.inputs if shape])
        if usage.outputs or usage.requested_bytes:
            total["requested_bytes"] += usage.requested_bytes
            total["peak_bytes"] += usage.peak_bytes
            total["residual_bytes"] += usage.residual_bytes
            total["output_bytes"] += output_bytes


def _apply_log(costs: Costs, op_log: Sequence[LoggedOp]) -> None:
    stacks = {logged.name: logged.stack for logged in op_log if logged.stack}
    if stacks:
        costs.tracebacks = Tracebacks({**stacks, **costs.tracebacks.stacks}, costs.tracebacks.forward)
    strangers = [logged.name for logged in op_log if logged.name not in costs.ops]
    if strangers:
        costs.warnings.append(f"The op log names {len(strangers):,} ops that are not here, such as {strangers[0]}.")
    trainable = {logged.name for logged in op_log if TRAINABLE in logged.types}
    for op in costs.ops.values() if trainable else ():
        op.types.discard(TRAINABLE)
    for logged in op_log:
        if logged.name in costs.ops:
            op = costs.ops[logged.name]
            op.types.update(logged.types)
            if logged.float_ops:
                op.measures["float_ops"], op.measures["unknown_ops"] = logged.float_ops * op.measures["occurrence"], 0


def to_log(costs: Costs) -> List[LoggedOp]:
    """FLOPs are for one execution, as tfprof expects."""
    return [
        LoggedOp(
            name,
            sorted(op.types - {op.type}),
            round(op.measures["float_ops"] / (op.measures["occurrence"] or 1)),
            costs.tracebacks.user_stack(name),
        )
        for name, op in costs.ops.items()
    ]


def _coverage(ops: Iterable[OpCost], by_time: bool) -> FlopsCounted:
    unknown = Measures()
    total = 0.0
    for op in ops:
        measures = op.measures
        weight = (
            measures["micros"] - measures["waiting_micros"]
            if by_time
            else bool(measures["float_ops"] or measures["unknown_ops"])
        )
        total += weight
        if measures["unknown_ops"]:
            unknown[op.type] += weight
    share = 1 - sum(unknown.values()) / total if total else None
    return FlopsCounted(
        CoverageBasis.TIME if by_time else CoverageBasis.OPS,
        share,
        sorted(unknown, key=lambda op_type: -unknown[op_type]),
    )
